/* Counts by name, on the heap and of bounded size. All zeros is an empty one. */
#pragma once

#include "base/text.h"

enum {
    TALLY_MAX_NAMES = 16384,
    TALLY_MAX_NAME = 300, /* names that agree this far are one */
};

struct name_tally {
    void *tree;
    size_t names;
};

struct tallied {
    uint64_t count;
    const char *name;
};
typedef LIST(struct tallied) tallied_list;

/* When it is full, the less counted half is forgotten. */
void tally_add(struct name_tally *tally, const char *name, uint64_t count);
bool tally_has(const struct name_tally *tally, const char *name);
void tally_remove(struct name_tally *tally, const char *name);
/* The most counted first. The list is in the arena; the names stay the tally's. */
tallied_list tally_top(const struct name_tally *tally, size_t most);
void tally_free(struct name_tally *tally);
