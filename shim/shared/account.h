/* The disk meter's account: for each file, whose it is and how much it has grown. No I/O. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "shared/table.h"

enum {
    ACCOUNT_BLOCK = 4096, /* sizes are rounded up to this, and nothing costs less */
    ACCOUNT_STATX_MASK = STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID,
};

enum account_evidence {
    ACCOUNT_WRITTEN = 1, /* the sandbox wrote to it, or has it open for writing */
    ACCOUNT_FOUND = 2,   /* a census came upon it */
};

struct account {
    /* Set by the owner. */
    uint64_t started_ns;
    uint64_t others_until_ns; /* a file born before this that has no entry is not the sandbox's */
    uint64_t small;           /* others' files up to this size get no entry */
    bool blind;               /* writes go unreported, so every change is the sandbox's */
    bool surveyed;            /* a census has ended since others_until_ns */
    uint64_t unexplained;     /* until then: what the filesystem has lost beyond `total` */

    uint64_t total;   /* may include files deleted since the last census */
    uint64_t freed;   /* what has been taken off it for files that seemed gone */
    uint64_t certain; /* what this census has found that all existed at its beginning */

    struct table index;
    struct buffer entries;
    uint32_t census;
    uint64_t census_began_ns, forgot_ns, unlisted;
};

/* Returns what the file counts for. */
uint64_t account_note(struct account *account, const struct statx *file, unsigned evidence);
/* What it counted for when last noted, or less if it has shrunk. */
uint64_t account_charge(const struct account *account, const struct stat *file);
/* For a file that is known to exist but cannot be examined. */
void account_keep(struct account *account, dev_t device, ino_t inode);
void account_begin_census(struct account *account, uint64_t now_ns);
/* What was not noted since the beginning is gone. Every write until now must have been noted. */
void account_end_census(struct account *account);
