/* A workload's parent: starts it, passes signals on, reaps, and exits with its code. */
#pragma once

#include "launch/init/sync.h"
#include "launch/init/workload.h"
#include "lib/kernel/confine.h"

struct parent {
    int channel;
    struct workload workload;
    /* Each may be NULL. */
    int (*before_start)(const struct parent *parent);
    pid_t (*after_start)(const struct parent *parent, pid_t pid); /* returns the pid to watch */
    int (*send_signal)(const struct parent *parent, struct signal_order order);
    const void *context;
    bool reaps_all; /* no cgroup will: it must end the other processes itself */
};

/* What parent_serve uses once the workload runs. */
extern const struct call_list parent_calls;

/* Every signal must be blocked already. */
_Noreturn void parent_serve(struct parent *parent);
/* Tells the monitor of the recorded failure. */
_Noreturn void parent_abort(int channel);
