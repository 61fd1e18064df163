/* The numbers by which the kernel names v2 groups, as in a socket's diagnostics. */
#pragma once

#include "lib/cgroup/cgroup.h"

typedef LIST(uint64_t) cgroup_id_list;

/* Of the group and those below it. Empty on a host that has only v1. */
cgroup_id_list cgroup_ids(const struct cgroups *cgroups);
