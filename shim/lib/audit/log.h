/* Writing the audit log. */
#pragma once

#include "base/json_read.h"
#include "lib/audit/event.h"

struct audit_settings {
    const char *dir;
    bool syslog;           /* also send each record to /dev/log */
    uint64_t retention_ms; /* UNLIMITED keeps everything */
    uint64_t output_tail;  /* bytes of masked output to keep in an exit record */
};

/* The policy's "audit" section. Keys that are absent keep the value they had. */
json_reader audit_settings_read;
void audit_settings_write(struct json_writer *writer, const char *key,
                          const struct audit_settings *settings);

struct audit_record {
    struct json_writer json; /* put the event's own members here */
    struct buffer text;
};

void audit_begin(struct audit_record *record, const char *id, enum audit_event event);
/* Chains the record to the log and appends it. Frees the record, and leaves the arena as it was. */
int audit_commit(struct audit_record *record, const struct audit_settings *settings);
