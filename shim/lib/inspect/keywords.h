/*
 * Finds any number of keywords in one pass. Case is ignored, and # stands for any digit too.
 * This spares most runs from loading the regular expression library at all.
 */
#pragma once

#include "base/json_read.h"

enum {
    KEYWORD_MAX = 64,
    KEYWORD_SIEVE_DEPTH = 8,
};

/* All zeros is an empty set. */
struct keywords {
    /* For each leading position and byte, the groups of keywords that may have it there. */
    uint32_t sieve[KEYWORD_SIEVE_DEPTH][256];
    uint32_t ended[KEYWORD_SIEVE_DEPTH]; /* the groups with a keyword that is over by then */
    size_t sieved;
    /* Many keywords would clog the sieve, so the rest go by a hash of their first four bytes. */
    struct buffer hashes;
    uint32_t roots[256];
    struct buffer nodes;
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

struct keyword_visitor {
    /* `whole` is false for a keyword that the end of the text cuts short. */
    void (*found)(void *context, size_t owner, bool whole);
    void *context;
    bool wants_cut;
};
/* Visits the keywords that start at `at`, which is before `end`. */
void keywords_visit(const struct keywords *set, const char *at, const char *end,
                    const struct keyword_visitor *visitor);
