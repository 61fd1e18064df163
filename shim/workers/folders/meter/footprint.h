/*
 * The memory that a sandbox holds, added up from /proc for one that has no cgroup: what its
 * processes have, and the shared memory that outlives any one of them.
 */
#pragma once

#include <stdint.h>

#include "base/text.h"

struct footprint {
    strings in_memory; /* where it has a tmpfs */
    int segments;      /* the sandbox's /proc/sysvipc/shm, or -1 */
    /* Shared memory that exists but that /proc does not show, as far as it can be inferred. */
    uint64_t hidden;
    uint64_t others_shared, resident, faults, cpu_ms; /* at the last measurement */
    bool ran;                                         /* since the one before */
    bool measured;                                    /* at least once */
};

/* In bytes. `processes` are folders from members_list. */
uint64_t footprint_measure(struct footprint *footprint, strings processes);
