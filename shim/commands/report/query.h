/* Choosing records. */
#pragma once

#include "commands/report/record.h"

/* Who a run belongs to. */
enum owner_kind {
    OWNER_SESSION,
    OWNER_IMAGE,
    OWNER_CONTAINER,
    OWNER_POD,
    OWNER_NAMESPACE,
    OWNER_KINDS,
};

/* A record must meet every part that is set. */
struct record_filter {
    struct timestamp since, until; /* from, and up to but not including */
    const char *id;                /* or a prefix of it, unless whole_id */
    bool whole_id;
    strings events, reasons;
    bool failed;                    /* refusals, and exits that were no success */
    const char *owner[OWNER_KINDS]; /* these choose all the records of a run */
};

#define EVENT_BIT(event) (1ULL << (event))
#define EVERY_EVENT UINT64_MAX
_Static_assert(EVENT_COUNT < 64, "each event needs a bit");

struct query {
    const char *dir;
    struct record_filter filter;
    uint64_t detailed; /* the events that `visit` gets parsed */
    bool follow;       /* never ends */
    bool quiet;        /* otherwise damaged lines are counted on stderr */
    /* What it allocates in the arena is released afterwards. */
    int (*visit)(void *owner, const struct record *record);
    void *owner;
    struct position from, to; /* the part of the log to read; with no day, all of it */
};

int query_run(const struct query *query);
/*
 * Searches from the log's end until `wanted` records match, or no more can. Sets `from`, and says
 * how many match from there on, which may be more. If one is wanted, `from` is that very record.
 */
int query_rewind(const char *dir, const struct record_filter *filter, uint64_t wanted,
                 struct position *from, uint64_t *count);
/* The id that is meant by an id, a prefix of only one, or "last". NULL on failure. */
const char *query_resolve_id(const char *dir, const char *typed);
