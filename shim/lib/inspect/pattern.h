/* Regular expressions on hostile text. pattern.c is the only file that calls PCRE2. */
#pragma once

#include "base/json_read.h"

enum {
    PATTERN_WINDOW = 16 << 10, /* the most text that one search is given */
    PATTERN_CONTEXT = 256,     /* and the most before it, to look behind at */
    PATTERN_STEPS_PER_BYTE = 100,
};

json_reader pattern_read; /* const char *; does not compile it */

struct pattern;
/* Compiles each text once for the life of the thread. NULL on failure. */
const struct pattern *pattern_compile(const char *text, bool anchored);
bool pattern_may_start_with(const struct pattern *pattern, uint8_t byte);

struct pattern_search {
    const char *text;
    size_t size, from;
    bool more_follows;
    size_t steps;      /* the allowance; a search takes what it uses from it */
    size_t start, end; /* the result, unless PATTERN_ABSENT or PATTERN_DEFEATED */
};

enum pattern_result {
    PATTERN_ABSENT,
    PATTERN_FOUND,
    PATTERN_UNDECIDED, /* it depends on the text that follows */
    PATTERN_DEFEATED,  /* out of steps or memory */
};
enum pattern_result pattern_search(const struct pattern *pattern, struct pattern_search *search);
