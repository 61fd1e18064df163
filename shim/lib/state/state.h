/*
 * What is kept on disk about a sandbox, in ROOT/ID:
 *
 *   agentsbx.json  all that `delete` must undo; written before any of it is made
 *   pids           init and the monitor; written once the sandbox is created
 *   started        present once the workload has been started
 *   run-N          present, and locked by its monitor, until process N has its exit record
 *   control        the monitor's socket
 */
#pragma once

#include "lib/audit/log.h"
#include "lib/cgroup/cgroup.h"
#include "lib/spec/spec.h"

enum status {
    STATUS_CREATING,
    STATUS_CREATED,
    STATUS_RUNNING,
    STATUS_PAUSED,
    STATUS_STOPPED,
};
extern const char *const status_names[];

struct known_process {
    pid_t pid; /* 0 if there is none */
    uint64_t start_time;
};

struct state {
    const char *root, *id;
    int dir;
    const char *bundle, *rootfs, *created;
    pairs annotations;
    struct cgroups cgroups;
    struct audit_settings audit;
    hook_list prestart, poststart, poststop;
    bool rootfs_mounted_on_host; /* it has no mount namespace, so `delete` unmounts it */
    bool never_root;             /* no process in it runs as root */
    struct known_process init, monitor;
};

int state_check_id(const char *id);
int state_open_folder(const char *root, const char *id);
strings state_list(const char *root);

/* Claims the id, and holds its lock until state->dir is closed. */
int state_create(struct state *state);
int state_save(const struct state *state);
int state_save_pids(struct state *state, pid_t init, pid_t monitor);
int state_mark_started(int dir);

/* Fails with errno ENOENT for an unknown id. One whose creation was cut short has no bundle. */
int state_load(const char *root, const char *id, struct state *out);
/* The same, after waiting for any `create` or `delete` that is under way. */
int state_load_locked(const char *root, const char *id, struct state *out);
/* The folder again, for another process: a copy of state->dir would share its lock. */
int state_reopen(const struct state *state);
/* Fails with errno ENOENT if the sandbox was deleted meanwhile. */
int state_lock(const struct state *state);
int state_remove(struct state *state);

enum status state_status(const struct state *state);
/* A pidfd if that very process is still running, otherwise -1. */
int known_process_open(struct known_process process);
/* The members of the OCI state. */
void state_write(struct json_writer *writer, const struct state *state, enum status status);

const char *run_marker_name(unsigned number);
/* Creates and locks run-N. */
int run_marker_take(int dir, unsigned number);
void run_marker_clear(int dir, unsigned number, int *marker);
/* From here on the process is owed an exit record. */
int run_marker_set_started(int marker);
bool run_marker_is_started(int marker);
/* The number in a marker's name, or -1 for another file. */
int64_t run_marker_number(const char *name);
