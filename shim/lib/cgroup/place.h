/* Where a sandbox's groups go. */
#pragma once

#include "lib/cgroup/cgroup.h"
#include "lib/cgroup/hierarchies.h"

struct cgroup_host {
    hierarchies trees;
    bool is_root, runs_systemd;
};

/* cgroup_locate, for a given host. */
int place_groups(const struct cgroup_host *host, enum cgroup_driver driver, const char *path,
                 const char *id, struct cgroups *out);
