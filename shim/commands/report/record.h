/* One line of the log, read only as far as a job needs: most jobs pass over most records. */
#pragma once

#include "base/json.h"
#include "commands/report/reader.h"
#include "lib/audit/event.h"

struct record {
    struct line line;
    const char *time, *id, *event_name;
    enum audit_event event;  /* EVENT_COUNT for one of a newer release */
    const struct json *tree; /* NULL until record_parse */
    bool damaged;
};

/* Reads the time, id and event into the arena. False if the line is no record. */
bool record_read(struct line line, struct record *out);
/* The whole of it, or NULL if it is damaged. */
const struct json *record_parse(struct record *record);

/* A member of a parsed record as text, whatever its type. NULL if it is absent. */
const char *record_text(const struct record *record, const char *key);
/* A parsed exit with a status other than 0, or that a limit or a rule brought about. */
bool record_is_failed_exit(const struct record *record);
