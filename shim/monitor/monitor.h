/*
 * The monitor: one event loop outside the sandbox's namespaces and cgroup, so it is never
 * paused, throttled or killed with the workload. Each exec gets a fork of it.
 */
#pragma once

#include "decide/harden/harden.h"
#include "launch/backend.h"
#include "launch/init/sync.h"
#include "lib/state/control.h"
#include "lib/state/state.h"

/* Where a process's output goes and its input comes from. */
struct outer_streams {
    int fds[MAX_OUTER_STREAMS]; /* stdin, stdout, stderr, and any that are passed on as they are */
    size_t count;
    bool engine_terminal; /* they are the slave of a pty whose master the engine has */
};

/* Why agentsbx ended a process. */
struct stop {
    enum exit_reason reason; /* REASON_EXITED, which is 0, if it did not */
    const char *limit;       /* a literal, or NULL */
    char message[ERROR_MAX / 2];
};

/* What the main monitor and those of the execs tell each other, in memory that they share. */
struct news {
    struct stop stop;              /* the main process's */
    _Atomic bool ending;           /* the main process has exited, and the rest is being killed */
    _Atomic uint64_t used_ms;      /* when an exec last started or inbound traffic last came */
    _Atomic uint64_t exec_seen_ms; /* when an exec was last known to run */
};

struct sandbox {
    const struct plan *plan;
    struct backend backend;
    struct state state;
    int init;    /* a pidfd */
    int users;   /* the user namespace that workloads join, or -1 */
    int sweeper; /* or -1 */
    struct admission admission;
    strings unmapped; /* shared folders whose ids could not be mapped */
    bool scratch_is_unmapped, new_keyring;

    /* Filled in by the monitor. */
    int ready[READY_FDS];
    struct news *news;
    uint64_t limits[LIMIT_COUNT]; /* after any update */
};

/* Runs in the monitor once the root is built, before the program and its code are examined. */
struct furnisher {
    /* Returns a descriptor for the creator. NULL if there is nothing to do. */
    int (*furnish)(const void *owner, const struct plan *plan, int root);
    const void *owner;
};

struct monitor_setup {
    struct sandbox sandbox;
    int parent;  /* the channel to init */
    int client;  /* to the creator, which is told when the sandbox is created */
    int control; /* listening */
    int marker;
    bool attached; /* the creator stays, and the sandbox ends when it goes */
    struct outer_streams streams;
    struct furnisher furnisher;
};

/* Returns when the sandbox has ended: false if an attached creator was no longer there to be told.
 */
bool monitor_sandbox(struct monitor_setup *setup);
