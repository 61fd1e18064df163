/*
 * The sweeper removes what a sandbox leaves in a shared host folder to trap the host: FIFOs,
 * sockets and links that lead out. It is PID 1 of a PID namespace that encloses the sandbox's, so
 * the kernel itself tells it which changes were the sandbox's, and the sandbox cannot outlive it.
 */
#pragma once

#include <sys/types.h>

#include "audit/log.h"

struct shared_folder {
    const char *source;      /* on the host, with no link in it */
    const char *destination; /* in the sandbox */
};
typedef LIST(struct shared_folder) shared_folders;

struct sweeper_setup {
    const char *id;
    shared_folders folders; /* the writable ones */
    strings protect;        /* paths within each; new ones are recorded */
    const char *rootfs;     /* to tell whether a dangling link names an executable of the image */
    const struct audit_settings *audit;
    int state_dir;
};

/*
 * Forks the sweeper. Init is then to be created inside the PID namespace of *enclosure, a pidfd; it
 * is -1 without root, where there is no such namespace. Returns a channel. When every copy of that
 * is closed, the sweeper sweeps a last time and exits.
 */
int sweeper_start(const struct sweeper_setup *setup, int *enclosure);
/* Returns once it has noted what the folders hold. Only then may init be created. */
int sweeper_await(int channel);

/* Asks for a sweep, which writes its own audit records. The descriptor that comes back is readable
 * once the sweep is over; sweeper_result then tells how it went. */
int sweeper_request(int state_dir);
int sweeper_result(int request);

/* For `delete`: waits for the sweeper, and does what it left undone if it was killed. */
int sweeper_finish(int state_dir, const char *id, const struct audit_settings *audit);
