/*
 * A sandbox's systemd scope. The processes, their limits and the device filter are in a group
 * below it, which systemd leaves alone. The scope's properties repeat the main limits, so that
 * systemd shows them and ranks the sandbox among its neighbours.
 */
#pragma once

#include "lib/cgroup/cgroup.h"
#include "lib/cgroup/settings.h"

/* Each returns once systemd is done. */
int systemd_start_scope(const struct cgroups *cgroups, settings list, pid_t first);
int systemd_update_scope(const struct cgroups *cgroups, settings list);
int systemd_stop_scope(const struct cgroups *cgroups); /* succeeds if there is none */
/* Without root: has the user's own systemd move this process to a new, delegated scope. */
int systemd_enter_user_scope(const char *unit);

struct unit_property {
    const char *name;
    uint64_t value;
};
typedef LIST(struct unit_property) unit_properties;
unit_properties systemd_properties(settings list);
