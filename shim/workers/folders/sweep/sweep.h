/* A sweep looks through the shared folders, and makes harmless what could trap the host. */
#pragma once

#include "workers/folders/sweep/claims.h"
#include "workers/folders/sweep/reports.h"
#include "workers/folders/sweep/sweeper.h"

enum sweeper_message {
    SWEEPER_WATCHING = 1, /* from the sweeper, on its channel */
    SWEEPER_COUNTER,      /* to it there; fds: the sandbox's CPU counter */
    SWEEPER_SWEPT,        /* to whoever connects, which is the request; struct sweep_outcome */
};

struct swept_folder {
    uint32_t number; /* its place in the note */
    const char *source, *destination;
    int fd;
    struct stat top;
    strings notable;
    bool watched;   /* the claims cover it; otherwise all that is new counts as the sandbox's */
    strings unmade; /* protected paths that do not exist yet; NULL once recorded */
    struct buffer repositories; /* the folders that may be one, each path ending in a NUL */
};

struct sweep {
    const char *rootfs;
    pairs aliases;
    bool is_root, guards_git;
    uint64_t started_ns;
    LIST(struct swept_folder) folders;
    struct key_table
        before; /* keys for the links, FIFOs and git's inputs that were there at the start */
    struct claims claims;
    size_t recorded;
    int reports;              /* the file */
    uint64_t reported;        /* how many it holds */
    uint64_t others_since_ns; /* when the first other sandbox that shares these folders started */

    /* Of the latest sweep. */
    size_t disarmed, unrecorded;
    struct buffer notice;
    char failure[ERROR_MAX];
};

enum folder_state {
    FOLDER_OPEN,
    FOLDER_IS_FILE,
    FOLDER_GONE, /* or another has taken its place */
    FOLDER_FAILED,
};

/* sweeper.c: the process, and the one that teardown starts if that was killed. */
_Noreturn void sweeper_main(const struct sweeper_setup *setup, int channel);
_Noreturn void sweeper_recover(int state_dir, int before, const char *audit_dir);

/* Opens the folders, and tells other sweepers of them. */
int sweep_begin(struct sweep *sweep, const struct sweeper_setup *setup);
/* Opens the source if it is still the folder that `top` names. A failure is recorded unless it is.
 */
enum folder_state sweep_open_folder(struct swept_folder *folder);
/* Watches them, and notes which protected paths they lack. It needs the right to set marks. */
void sweep_watch(struct sweep *sweep, strings protect);
/* Notes what is in them. `pinned` are the host paths that the sandbox sees read-only. */
int sweep_survey(struct sweep *sweep, strings pinned);
/* Does all that it can, and then fails if anything could not be changed or recorded. */
int sweep_run(struct sweep *sweep);
/* The line that tells the user what the latest sweep made harmless, or "". */
const char *sweep_notice(const struct sweep *sweep);

/* sweep_links.c. Each walk also renews the folder's list of repositories. */
void links_remember(struct sweep *sweep, struct swept_folder *folder);
void links_sweep(struct sweep *sweep, struct swept_folder *folder);
size_t links_count_traps(struct sweep *sweep, struct swept_folder *folder);
/* For a path that is absolute in the sandbox and lies in the folder: the same place as seen from
 * the entry at `from`, which holds on the host too. Otherwise NULL. */
const char *links_make_relative(const struct sweep *sweep, const struct swept_folder *folder,
                                const char *from, const char *path);

/* sweep_git.c */
void git_remember(struct sweep *sweep, strings pinned);
void git_sweep(struct sweep *sweep);
