/*
 * The one tree walk. It follows no link, stats no file, and takes any depth with a few dozen
 * descriptors. What is removed or moved meanwhile may be missed; nothing else is.
 */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <sys/types.h>

struct walk_entry {
    int dir;
    const char *name;
    const char *path;   /* relative to the top; may be longer than PATH_MAX */
    unsigned char type; /* DT_*, never DT_UNKNOWN */
    ino_t inode;
    size_t depth; /* of `dir`; the top's is 0 */
    bool first;   /* of the entries of `dir` */
    size_t path_size;
};

/* For a folder: whether to go in. For anything else WALK_ENTER and WALK_SKIP are the same. */
enum walk_next {
    WALK_FAIL = -1, /* ends the walk; the visitor has recorded why */
    WALK_ENTER,
    WALK_SKIP,
};

enum walk_flags {
    WALK_CROSS_MOUNTS = 1,
    WALK_SKIP_FORBIDDEN = 2, /* otherwise a folder that may not be read fails the walk */
};

/*
 * Visits all that is under `top`, which may be O_PATH: a folder's entries together, and before
 * those of its subfolders. The entry lasts for the call. The walk itself leaves the arena alone.
 */
int walk_tree(int top, unsigned flags,
              enum walk_next (*visit)(void *owner, const struct walk_entry *), void *owner);
