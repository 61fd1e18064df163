/*
 * Measures the memory and the CPU time of a sandbox that has no cgroup. It has a thread of its own,
 * so that no walk of a tree delays it.
 */
#pragma once

#include "workers/folders/meter/footprint.h"

struct usage_setup {
    uint64_t memory_limit, cpu_limit_ms, cores;
    strings in_memory; /* where the sandbox has a tmpfs */
};

struct usage_meter {
    struct usage_setup setup;
    int channel;
    strings capabilities; /* those to keep once the sandbox's IPC namespace is joined */
    struct footprint footprint;
    uint64_t peak;
};

/* The thread, given a struct usage_meter. It ends the process when the channel is closed. */
void *usage_meter_run(void *usage_meter);
