/* From a fork of the runtime to the caller's program. */
#pragma once

#include "lib/cgroup/cgroup.h"
#include "lib/kernel/filter.h"
#include "lib/kernel/labels.h"

struct workload {
    const struct process *process;
    const struct filter *filter;
    struct labels labels;
    bool new_keyring, closes_outside_sockets;
    int proc;    /* the host's */
    int network; /* the sealed namespace, or -1 to stay */
    int users;   /* the user namespace that gives it its own allowances, or -1 */

    /* For an exec, which starts outside the sandbox. */
    struct way_in {
        const struct cgroups *cgroups; /* NULL for the main process */
        int born_in;
        int init;       /* a pidfd */
        int namespaces; /* those that init has of its own */
        int root;       /* -1 for a delegate, which finds its own way in */
    } entry;

    const char *program;
    const int *streams; /* its descriptors 0, 1, 2 and any more */
    size_t stream_count;
};

/*
 * Returns its pid once the program is running, which is after GO; exits if DONE comes instead.
 * Parent and child share their descriptors until then. That is how *listener reaches the parent
 * without a call that the filter might refuse, and why the parent is left with no descriptor but
 * that and *channel, which may have moved.
 */
pid_t workload_spawn(const struct workload *workload, int *channel, int *listener);
