/*
 * Which links, FIFOs and sockets the sandbox made or moved, and which folders it moved, as fanotify
 * tells it. The kernel gives an event's pid as the reader's PID namespace sees it, even once the
 * process is gone, so for the sweeper every pid but 0 is the sandbox's.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/vfs.h>

#include "base/text.h"
#include "workers/folders/sweep/authors.h"

/* A mount of the host's that holds shared folders, or lies inside one. */
struct watched_mount {
    uint64_t id;
    dev_t device;
    fsid_t filesystem;
    int fd;
    struct key_table tops; /* the inodes of those folders, or of its own top */
};

struct claims {
    int group; /* readable when there are events; -1 if there is none, or events were lost */
    LIST(struct watched_mount) mounts;
    strings names; /* set by the owner: plain files and folders that are named so count too */
    struct key_table made;  /* keys alone */
    struct key_table moved; /* for each folder, a time by which it had been moved */
    struct authors authors;
    bool news; /* set by each claim that calls for a walk; its reader clears it */
};

/* Without root there is no group, and nothing can be watched. */
void claims_open(struct claims *claims);
/* Whether every change under the folder will be seen. */
bool claims_watch(struct claims *claims, int folder, const char *path);
/* Takes in the events so far. */
void claims_update(struct claims *claims);
bool claims_made(const struct claims *claims, int dir, const char *name);
uint64_t claims_moved_by(const struct claims *claims, int dir); /* that time, or 0 */
/* Whether the host made this file of git's during the run, and the sandbox never wrote to it. */
bool claims_host_wrote(struct claims *claims, int dir, const char *name);
/* Closes all but the group, since closing that takes milliseconds. */
void claims_release(struct claims *claims);
