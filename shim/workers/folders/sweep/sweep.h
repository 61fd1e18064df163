/* A sweep looks through the shared folders, and makes harmless what could trap the host. */
#pragma once

#include "workers/folders/sweep/claims.h"
#include "workers/folders/sweep/sweeper.h"

struct swept_folder {
    const char *source, *destination;
    int fd;
    struct stat top;
    strings notable;
    bool watched;   /* the claims cover it; otherwise all that is new counts as the sandbox's */
    strings unmade; /* protected paths that do not exist yet; NULL once recorded */
    struct buffer repositories; /* the folders that may be one, each path ending in a NUL */
};

struct sweep {
    const char *id, *rootfs;
    const struct audit_settings *audit;
    pairs aliases;
    bool is_root, guards_git;
    uint64_t started_ns;
    LIST(struct swept_folder) folders;
    struct key_table
        before; /* keys for the links, FIFOs and git's inputs that were there at the start */
    struct claims claims;
    size_t recorded;

    /* Of the latest sweep. */
    size_t disarmed, unrecorded;
    struct buffer notice;
    char failure[ERROR_MAX];
};

/* Opens the folders, watches them if the caller has opened `claims`, and notes what is in them. */
int sweep_begin(struct sweep *sweep, const struct sweeper_setup *setup);
/* Opens one folder and no more. It fails with ESTALE if another has taken its place. */
int sweep_add_folder(struct sweep *sweep, const struct shared_folder *shared);
/* Does all that it can, and then fails if anything could not be changed or recorded. */
int sweep_run(struct sweep *sweep);
/* The line that tells the user what the latest sweep made harmless, or "". */
const char *sweep_notice(const struct sweep *sweep);
void sweep_end(struct sweep *sweep);

/* sweep_links.c. Each walk also renews the folder's list of repositories. */
void links_remember(struct sweep *sweep, struct swept_folder *folder);
void links_sweep(struct sweep *sweep, struct swept_folder *folder);
size_t links_count_traps(struct sweep *sweep, struct swept_folder *folder);
/* For a path that is absolute in the sandbox and lies in the folder: the same place as seen from
 * the entry at `from`, which holds on the host too. Otherwise NULL. */
const char *links_make_relative(const struct sweep *sweep, const struct swept_folder *folder,
                                const char *from, const char *path);

/* sweep_git.c. `pinned` are the host paths that the sandbox sees read-only. */
void git_remember(struct sweep *sweep, strings pinned);
void git_sweep(struct sweep *sweep);
