/* The paths of the large files that a sandbox wrote. Checking them beats walking a large tree. */
#pragma once

#include "workers/folders/meter/account.h"

enum {
    LARGE_FILES_MAX = 4096 /* a file is large if this many of it would pass the limit */
};

struct large_files {
    struct key_table known;
    struct buffer paths; /* as the sandbox sees them, each ending in a NUL */
};

/* `link` is a descriptor's or a mapping's in /proc. */
void large_files_add(struct large_files *files, int dir, const char *link);
/* Notes those that are still there, and returns what they count for. The others are forgotten. */
uint64_t large_files_recount(struct large_files *files, int root, struct account *account);
