/*
 * Finds the places where a pattern is worth trying. Case is ignored, and # stands for any digit
 * too. This spares most runs from compiling any pattern, and most text from being searched by each.
 */
#pragma once

#include "base/json_read.h"

enum {
    KEYWORD_MAX = 64,
    KEYWORD_GROUPS = 64, /* one bit each */
    KEYWORD_SIEVE_DEPTH = 8,
};

/* All zeros is an empty set. */
struct keywords {
    /* For each leading position and byte, the groups of keywords that may have it there. */
    uint64_t sieve[KEYWORD_SIEVE_DEPTH][256];
    uint64_t ended[KEYWORD_SIEVE_DEPTH]; /* the groups with a keyword that is over by then */
    struct buffer groups[KEYWORD_GROUPS];
};

json_reader keywords_read; /* replaces a list of strings */

void keywords_add(struct keywords *set, const char *word, size_t size, size_t owner);
/*
 * Adds `words` or, if there are none, a literal that every match of `pattern` holds (or, with
 * `leading`, starts with). False if there is nothing to add.
 */
bool keywords_add_for(struct keywords *set, strings words, const char *pattern, bool leading,
                      size_t owner);
void keywords_free(struct keywords *set);

/* The first place from `at` where a keyword may start, or `end`. */
const char *keywords_skip(const struct keywords *set, const char *at, const char *end);
/* Calls `found` for each keyword that starts at `at`. `whole` is false if `end` cuts it short. */
void keywords_visit(const struct keywords *set, const char *at, const char *end,
                    void (*found)(void *context, size_t owner, bool whole), void *context);
