/* Init: PID 1 of a sandbox, and the pid that the engine is given. */
#pragma once

#include "launch/backend.h"
#include "launch/init/workload.h"
#include "lib/kernel/rootfs.h"
#include "lib/state/state.h"

struct init_setup {
    const struct plan *plan;
    const struct backend *backend;
    struct state state;
    struct rootfs rootfs;
    bool rootless, new_keyring;
    int channel;
    int users; /* the user namespace for the workload to join, or -1 */
};

/* Whether the creator is to make the network namespaces, while init is busy with the mounts. */
bool init_is_given_network(const struct plan *plan);
/* Whether init stops at MOUNTED for the creator to run hooks. */
bool init_waits_for_hooks(const struct spec *spec);
/* Called in a new process, which is in the user and PID namespaces and has joined any by path. */
_Noreturn void init_main(struct init_setup *setup);
