/* Counts of repeated events in bounded memory, so that a flood becomes a number. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct tally_entry {
    char *name;           /* NULL for the one that takes all that did not fit */
    uint64_t total, news; /* `news` is the part that has not been logged */
    void *detail;         /* the owner's */
    struct tally_entry *next;
};

struct tally {
    size_t capacity;
    struct tally_entry *first;
};

/* Counts one more. A new entry gets `detail_size` zeroed bytes. */
struct tally_entry *tally_count(struct tally *tally, const char *name, size_t detail_size);

#define EACH_TALLY(entry, tally) \
    for (struct tally_entry *entry = (tally)->first; entry; (entry) = (entry)->next)
