/* From a hardened spec to a sandbox that is created and waiting, and from there to nothing left. */
#pragma once

#include "monitor/monitor.h"

struct launch_options {
    const char *state_root;
    enum cgroup_driver cgroup_driver;
    bool no_pivot, no_new_keyring;
    bool attached;  /* the caller stays until the end, and the sandbox ends if the caller goes */
    bool ephemeral; /* and is then deleted */
    struct outer_streams streams; /* taken over */
    struct furnisher furnisher;
};

struct launched {
    struct state state;
    int link;      /* to the supervisor, for a caller that is attached */
    int furnished; /* what the furnisher returned, or -1 */
};

/* A failure is logged as a refusal, and leaves nothing behind. */
int launch(struct hardened *plan, const struct launch_options *options, struct launched *out);

/* For the creator, once the outcome is in: reaps init and, if asked, deletes the sandbox. */
int launch_finish(struct launched *sandbox, bool delete);
/* For the creator, after a failure: ends and deletes the sandbox, and fails with the same words. */
int launch_abandon(struct launched *sandbox);

/*
 * Undoes all that the state names, ending whatever still runs. It is the same for `delete` and for
 * a failed `create`, and is safe to repeat. The caller holds the state's lock.
 */
int teardown(struct state *state);
