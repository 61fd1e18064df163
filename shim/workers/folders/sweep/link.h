/* Judges a link in a shared folder by following it as the host would. */
#pragma once

#include "base/key_table.h"
#include "base/walk.h"
#include "workers/folders/inode.h"

enum {
    LINK_MAX_STEPS = 256
};

struct link_rules {
    struct stat top;     /* the shared folder */
    const char *rootfs;  /* or NULL */
    uint64_t started_ns; /* a file of the image is older than this */
};

struct link_verdict {
    bool trap;      /* it leads out of the folder or to a FIFO, or might for another reader */
    bool dangles;   /* nothing is where it leads */
    unsigned steps; /* names in the targets that were followed */
};

/* The inode keys of the links that it passes through are added to `passed`, unless that is NULL. */
struct link_verdict link_judge(const struct link_rules *rules, const struct walk_entry *link,
                               const char *target, unsigned max_steps, struct key_table *passed);
/* In the arena. Sets errno only. */
const char *link_target(int dir, const char *name);
