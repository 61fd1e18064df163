/* What is removed from shared folders, and how. */
#pragma once

#include "shared/claims.h"
#include "shared/sweeper.h"

struct swept_folder {
    const char *source;
    int fd;
    struct stat top;
    bool watched;   /* the claims cover it; otherwise all that is new counts as the sandbox's */
    strings unmade; /* protected paths that do not exist yet; NULL once recorded */
};

struct sweep {
    const char *id, *rootfs;
    const struct audit_settings *audit;
    bool is_root;
    uint64_t started_ns;
    LIST(struct swept_folder) folders;
    struct table before; /* the links, FIFOs and sockets at the start, by path and target */
    struct claims claims;
    size_t recorded;
};

/* Opens the folders, watches them if the caller has opened `claims`, and notes what is in them. */
int sweep_begin(struct sweep *sweep, const struct sweeper_setup *setup);
/* Opens one folder and no more. */
int sweep_add_folder(struct sweep *sweep, const char *source);
/* Does all that it can, and then fails if anything could not be removed or recorded. */
int sweep_run(struct sweep *sweep);
void sweep_end(struct sweep *sweep);
