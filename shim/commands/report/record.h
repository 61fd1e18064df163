/* One line of the log, read only as far as a job needs: most jobs pass over most records. */
#pragma once

#include "base/json.h"
#include "commands/report/reader.h"

/* The members that filters and totals use. */
enum field {
    FIELD_TIME,
    FIELD_ID,
    FIELD_EVENT,
    FIELD_EXEC,
    FIELD_EXIT_CODE,
    FIELD_REASON,
    FIELD_MESSAGE,
    FIELD_WALL_MS,
    FIELD_CPU_MS,
    FIELD_MEMORY_PEAK,
    FIELD_SYSCALL,
    FIELD_DETAIL,
    FIELD_NETWORK,
    FIELD_COUNT,
    FIELD_RULE,
    FIELD_HOST,
    FIELD_PORT,
    FIELD_ALLOWED,
    FIELD_SESSION,
    FIELD_IMAGE,
    FIELD_CONTAINER,
    FIELD_POD,
    FIELD_NAMESPACE,
    FIELDS,
};

struct record {
    struct line line;
    const char *field[FIELDS]; /* as text, or NULL. The first three are always there. */
};

/* Whether the members after `event` are wanted of such a record. */
typedef bool wants_detail(const void *owner, const char *event);

/* False if the line is no record. The fields are kept in `space`, until the next call. */
bool record_scan(struct line line, wants_detail *wants, const void *owner, struct buffer *space,
                 struct record *out);
/* The whole of it, in the arena, or NULL if the rest is damaged. */
const struct json *record_parse(const struct record *record);

bool record_is(const struct record *record, const char *event);
uint64_t record_number(const struct record *record, enum field field); /* 0 when absent */
/* An exit with a status other than 0, or that a limit or a rule brought about. */
bool record_is_failed_exit(const struct record *record);
