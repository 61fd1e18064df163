/*
 * Running the hardened config on another OCI runtime, such as gVisor's runsc.
 *
 * agentsbx still makes the namespaces, the cgroup and the whole filesystem, and still supervises.
 * The delegate is started inside all that, in the workload's place, and is given a config written
 * afresh from the hardened spec: nothing of the caller's JSON reaches it.
 */
#pragma once

#include "decide/harden/harden.h"
#include "lib/cgroup/cgroup.h"

struct delegation {
    const struct hardened *plan;
    const char *folder; /* in the sandbox's state; NULL if there is no delegate */
};

struct delegation delegation_for(const struct hardened *plan, const char *state_root);
/* Where init assembles the sandbox's filesystem for the delegate to take over. */
const char *delegate_rootfs(struct delegation delegation);
const char *delegate_console_socket(struct delegation delegation);

/* These write what the delegate will read, and give the command to run in the workload's place. */
int delegate_prepare_create(struct delegation delegation, struct launch_process *command);
int delegate_prepare_exec(struct delegation delegation, const struct launch_process *run,
                          struct launch_process *command);

/* The rest run in init. This takes the place of entering the root. */
int delegate_make_room(struct delegation delegation, const struct cgroups *cgroups, int network);
/* After the `create` command has ended well, this starts the container and
 * returns the pid whose exit is the workload's. */
pid_t delegate_start(struct delegation delegation, pid_t creator);
int delegate_signal(struct delegation delegation, int signal, bool all);

/* config.c */
void delegate_write_config(struct json_writer *writer, const struct hardened *plan,
                           const char *rootfs);
void delegate_write_process(struct json_writer *writer, const char *key,
                            const struct process *process);
