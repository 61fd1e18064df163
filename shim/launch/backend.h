/*
 * What runs the hardened process once the sandbox is built around it: agentsbx itself, or a
 * delegate, which is another OCI runtime. Nothing else in the launch or the monitor tells them
 * apart.
 */
#pragma once

#include "decide/harden/harden.h"
#include "lib/kernel/filter.h"
#include "lib/kernel/rootfs.h"

struct backend {
    const struct plan *plan;
    struct process command;   /* what init starts */
    struct filter filter;     /* for that and for each exec; it may be empty */
    struct filter own_filter; /* for init */

    /* Each is NULL unless a delegate needs it. */
    const char *program;        /* runs in place of every workload's, and finds its own way in */
    const char *folder;         /* for its files, in the sandbox's state */
    const char *rootfs_place;   /* where init builds the root */
    const char *console_socket; /* on which it sends the main process's terminal */
    int (*prepare_exec)(const struct backend *, const struct launch_process *, struct process *out);
    int (*send_signal)(const struct backend *, int signal, bool to_all);

    /* In init, once the root is complete. `network` is the workload's namespace. */
    int (*enter_root)(const struct backend *, struct rootfs *rootfs, int network);
    /* In init, once `command` runs as `pid`. Returns the pid whose exit is the workload's. */
    pid_t (*after_start)(const struct backend *, pid_t pid, bool has_own_users);
};

/* Call it once the sandbox's state folder is there. */
int backend_prepare(const struct plan *plan, const char *state_root, struct backend *out);
