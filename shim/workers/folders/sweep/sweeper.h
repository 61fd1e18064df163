/*
 * The sweeper makes harmless what a sandbox leaves in a shared host folder to trap the host: FIFOs,
 * links that lead out, and settings and hooks for git. It is PID 1 of a PID namespace that encloses
 * the sandbox's, so the kernel itself tells it which changes were the sandbox's, and the sandbox
 * cannot outlive it. This file is for the other processes; sweeper_link.c is their side.
 */
#pragma once

#include <sys/types.h>

#include "lib/audit/log.h"
#include "lib/spec/resources.h"

struct shared_folder {
    const char *source;      /* on the host, with no link in it */
    const char *destination; /* in the sandbox */
    dev_t device;            /* with `inode`, the source as it was judged */
    ino_t inode;
    /* The folders in it that hold a link, a FIFO or a repository, each as "a/b/". They spare the
     * sweeper a second walk of all the rest at the start. Empty if they are not known. */
    strings notable;
};
typedef LIST(struct shared_folder) shared_folders;

struct sweeper_setup {
    const char *id;
    shared_folders folders; /* the writable ones */
    strings protect;        /* paths within each; new ones are recorded */
    const char *rootfs;     /* to tell whether a dangling link names an executable of the image */
    const struct audit_settings *audit; /* only to hide the log */
    int state_dir;
    pairs aliases; /* links in the sandbox's own root, and where they lead */
    bool guards_git;
    strings pinned; /* host paths of git's inputs, which the sandbox sees read-only */
};

/*
 * Forks the sweeper. Init is then to be created inside the PID namespace of *enclosure, a pidfd; it
 * is -1 without root, where there is no such namespace. Returns a channel. When every copy of that
 * is closed, the sweeper sweeps a last time and exits.
 */
int sweeper_start(const struct sweeper_setup *setup, int *enclosure);
/* Returns once it has noted what the folders hold. Only then may init be created. */
int sweeper_await(int channel);
/* What cgroup_cpu_open gave, once the sandbox has a cgroup. */
int sweeper_give_counter(int channel, int cpu_counter);
/* For a channel that has become readable. It always fails, and the failure says why to stop. */
int sweeper_alarm(int channel);

/* Asks for a sweep. The descriptor that comes back is readable once the sweep is over.
 * sweeper_result then tells how it went, and sets a line for the user or "". */
int sweeper_request(int state_dir);
int sweeper_result(int request, const char **notice);
/* Writes the audit records of all that was swept so far. Call it after a failed sweep too. */
int sweeper_log(int state_dir, const char *id, const struct audit_settings *audit);

/* For teardown: waits for the sweeper, has a confined child do what it left undone if it was
 * killed, and writes the last records. */
int sweeper_finish(int state_dir, const char *id, const struct audit_settings *audit,
                   const char **notice);
