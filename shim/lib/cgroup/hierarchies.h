/* The cgroup hierarchies that this process can see. */
#pragma once

#include "base/arena.h"

struct hierarchy {
    const char *controllers; /* "cpu,cpuacct", "name=systemd"; NULL for the unified one */
    const char *mount;
    const char *own; /* the caller's cgroup, as /proc/self/cgroup names it */
};
typedef LIST(struct hierarchy) hierarchies;

/* Those that are not mounted here are left out. */
int hierarchies_find(hierarchies *out);
