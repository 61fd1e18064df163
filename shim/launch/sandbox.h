/*
 * The one interface through which a program creates a sandbox, runs processes in it and ends it.
 * The commands use it. The processes of a sandbox are forks of the caller, so a long-lived program
 * calls it from a job of launch/launcher.h, whose memory holds nothing of other jobs.
 *
 *     sandbox_create, sandbox_start, any number of sandbox_exec, sandbox_wait, sandbox_finish
 */
#pragma once

#include "base/loop.h"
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

/* For a sandbox that another process created, `state` alone is filled in and `link` is -1. */
struct sandbox_handle {
    struct state state;
    const struct plan *plan;
    int link;      /* to the monitor, for a caller that is attached */
    int furnished; /* what the furnisher returned, or -1 */
};

/* Hardens and launches. A failure is logged as a refusal, and leaves nothing behind. */
int sandbox_create(const struct request *request, const struct launch_options *options,
                   struct sandbox_handle *out);
/* The workload runs once this succeeds. */
int sandbox_start(struct sandbox_handle *sandbox);
/* Fails as FAILURE_NOT_RUNNING if it has ended. Signal 0 only asks. */
int sandbox_kill(const struct state *state, int signal, bool all);

struct exec_order {
    int process;  /* a file that holds it, as JSON */
    bool inherit; /* that file has only what differs from the main process */
    bool attached;
    struct outer_streams streams; /* taken over */
};

struct exec_handle {
    int link;
    pid_t parent; /* the caller's child. It exits with the exec's status, and passes signals on. */
};

/* Returns once the process has started. */
int sandbox_exec(const struct state *state, const struct exec_order *order,
                 struct exec_handle *out);

/*
 * Waits on a link until its process has ended, and meanwhile serves the watches that `loop` has.
 * With `pass_signals`, the signals that this process gets go to that one.
 */
int sandbox_wait(int link, struct loop loop, bool pass_signals, struct outcome *out);

/* For the creator, once the outcome is in: reaps init and, if asked, deletes the sandbox. */
int sandbox_finish(struct sandbox_handle *sandbox, bool delete);
/* For the creator, after a failure: ends and deletes the sandbox, and fails in the same way. */
int sandbox_abandon(struct sandbox_handle *sandbox);
/*
 * Undoes all that the state names, ending whatever still runs. It is the same for `delete` and for
 * a failed `create`, and is safe to repeat. The caller holds the state's lock.
 */
int teardown(struct state *state);
