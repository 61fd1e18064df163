/* Writing settings to a group's files. */
#pragma once

#include "lib/cgroup/cgroup.h"
#include "lib/cgroup/settings.h"

/* The settings for this group's version. */
int configure_plan(const struct cgroups *cgroups, const struct resources *limits, bool fresh,
                   settings *out);
/* On v2, has the group's ancestors hand down the controllers that the settings need. */
int configure_controllers(const struct cgroups *cgroups, settings list);
int configure_files(const struct cgroups *cgroups, settings list);
/* Does nothing without rules, or without root: the kernel lets nobody else set any. */
int devices_restrict(const struct cgroups *cgroups, device_rules rules);
