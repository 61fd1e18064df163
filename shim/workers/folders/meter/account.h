/*
 * The disk meter's account: for each file, how much of its growth is the sandbox's. No I/O.
 *
 * The host and other sandboxes write to shared folders too, and a file does not say who made it
 * grow. So growth is charged only against credit, which is what the sandbox has lately written or
 * made according to the kernel. Growth that no credit covers is someone else's.
 */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/key_table.h"

enum {
    ACCOUNT_BLOCK = 4096, /* sizes are rounded up to this, and nothing costs less */
    ACCOUNT_STATX_MASK = STATX_BASIC_STATS | STATX_BTIME | STATX_MNT_ID,
};

enum account_evidence {
    ACCOUNT_WRITTEN = 1,   /* the sandbox wrote to it, or has it open for writing */
    ACCOUNT_FOUND = 2,     /* a census came upon it */
    ACCOUNT_WITNESSED = 4, /* it lies where the sandbox's new names are counted */
};

/* All are in bytes; a name is worth a block. */
enum credit {
    CREDIT_DATA,
    CREDIT_NAMES_COUNTED,
    CREDIT_NAMES_ESTIMATED,
    CREDITS,
};

struct account {
    /* Set by the owner. */
    uint64_t started_ns;
    uint64_t small;  /* others' files up to this size get no entry */
    uint64_t growth; /* of the filesystems since the start, whoever caused it */
    bool blind;      /* writes go unreported, so any file may have been written by the sandbox */
    /* Brings `granted` up to date. It never falls. */
    void (*grant)(struct account *account);
    uint64_t granted[CREDITS];

    uint64_t total;   /* may include files deleted since the last census */
    uint64_t freed;   /* what has been taken off it for files that seemed gone */
    uint64_t doubted; /* what the last census found, but may yet charge */
    uint64_t certain; /* what this census has found that all existed at its beginning */

    struct key_table index;
    struct buffer entries;
    uint64_t spent[CREDITS], granted_before_census[CREDITS];
    uint64_t granted_ns, census_began_ns, forgot_ns;
    uint32_t census;
    bool surveyed; /* a census has ended */
};

/* Returns what the file counts for. */
uint64_t account_note(struct account *account, const struct statx *file, unsigned evidence);
/* For a file that is known to exist but cannot be examined. */
void account_keep(struct account *account, dev_t device, ino_t inode);
void account_begin_census(struct account *account, uint64_t now_ns);
/* What was not noted since the beginning is gone. Every write until now must have been noted. */
void account_end_census(struct account *account);
