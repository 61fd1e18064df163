/*
 * The stream worker carries one process's input and output, and examines its code. It hashes, masks
 * and matches bytes that the workload chose, so it has no root, no capabilities, an empty root
 * directory and a filter. The workload never holds the caller's descriptors.
 */
#pragma once

#include "lib/cgroup/cgroup.h"
#include "lib/kernel/confine.h"
#include "workers/streams/protocol.h"

struct stream_worker_setup {
    const struct policy *policy;
    const struct launch_process *process;
    const struct cgroups *cgroups; /* the sandbox's, whose CPU limit it keeps to */
    int outer[3];                  /* the caller's streams; -1 for one that is not carried */
    bool lends_input;              /* see loan.h */
};

/* A monitor that starts a worker under a filter of its own has to allow these too. */
extern const struct call_list stream_worker_calls;

/* Call it in a new process, with one end of a channel to the monitor. */
_Noreturn void stream_worker_main(const struct stream_worker_setup *setup, int channel);
