/* The policy's "audit" and "admission" sections. */
#include "base/units.h"
#include "lib/audit/admission.h"
#include "lib/audit/log.h"

enum {
    MAX_OUTPUT_TAIL = 64 << 10
};

static int read_retention(const struct json *value, void *out)
{
    /* A bare 30 would be seconds, and 0 reads as "off": either would delete the log unasked. */
    if (json_read_duration(value, out) < 0)
        return -1;
    if (*(uint64_t *)out < 24ULL * 60 * 60 * 1000)
        return json_fail(value, "whole days are deleted, so give at least \"1d\", or null to "
                                "keep everything");
    return 0;
}

static int read_output_tail(const struct json *value, void *out)
{
    uint64_t size = 0;
    if (value->type != JSON_NULL && json_read_size(value, &size) < 0)
        return -1;
    if (size > MAX_OUTPUT_TAIL)
        return json_fail(value, "more than the limit of %s", format_size(MAX_OUTPUT_TAIL));
    *(uint64_t *)out = size;
    return 0;
}

int audit_settings_read(const struct json *value, void *out)
{
    static const struct json_field fields[] = {
        FIELD("dir", json_read_path, struct audit_settings, dir),
        FIELD("syslog", json_read_bool, struct audit_settings, syslog),
        FIELD("retention", read_retention, struct audit_settings, retention_ms),
        FIELD("output_tail", read_output_tail, struct audit_settings, output_tail),
        {0},
    };
    return json_read_strict(value, fields, out);
}

void audit_settings_write(struct json_writer *writer, const char *key,
                          const struct audit_settings *settings)
{
    json_open_object(writer, key);
    json_put_text(writer, "dir", settings->dir);
    json_put_bool(writer, "syslog", settings->syslog);
    if (settings->retention_ms == UNLIMITED)
        json_put_null(writer, "retention");
    else
        json_put_text(writer, "retention", format_duration(settings->retention_ms));
    json_put_number(writer, "output_tail", settings->output_tail);
    json_close_object(writer);
}

static int read_wait(const struct json *value, void *out)
{
    *(uint64_t *)out = 0;
    return value->type == JSON_NULL ? 0 : json_read_duration(value, out);
}

int admission_settings_read(const struct json *value, void *out)
{
    static const struct json_field fields[] = {
        FIELD("max_running", json_read_count, struct admission_settings, max_running),
        FIELD("starts_per_minute", json_read_count, struct admission_settings, starts_per_minute),
        FIELD("seconds_per_day", json_read_count, struct admission_settings, seconds_per_day),
        FIELD("wait", read_wait, struct admission_settings, wait_ms),
        {0},
    };
    return json_read_strict(value, fields, out);
}
