/* What a policy would have to allow for a logged run to pass. */
#pragma once

#include "decide/policy/policy.h"

enum need_kind {
    NEED_SYSCALL, /* these add to a list; those of one section stand together */
    NEED_DESTINATION,
    NEED_PORT,
    NEED_MOUNT,
    NEED_SCRATCH,
    NEED_HOOK,
    NEED_RULE,    /* lower its action to "flag" */
    NEED_LIMIT,   /* raise it as `raised` says */
    NEED_NOTHING, /* no overlay would help; `why` says what might */
};

extern const struct need_key {
    const char *section, *list;
} need_keys[NEED_NOTHING];

struct need {
    enum need_kind kind;
    const char *name, *why;
    const char *danger; /* or NULL */
};

struct needs {
    const char *id;
    bool failed; /* the run, or one of its execs */
    LIST(struct need) list;
    struct bounds raised[LIMIT_COUNT]; /* 0 where it stays */
};

/* Reads the latest run of that id. The policy's own reader accepts every name in the result. */
int needs_find(const struct policy *policy, const char *id, struct needs *out);
