#include "commands/report/record.h"

#include <ctype.h>
#include <string.h>

/* Takes `before` and a string of plain characters from the line's front. NULL for anything else. */
static const char *take_plain(struct line *rest, const char *before)
{
    size_t start = strlen(before);
    size_t end = start;
    if (rest->size < start || memcmp(rest->text, before, start) != 0)
        return NULL;
    while (end < rest->size && isgraph((uint8_t)rest->text[end]) && rest->text[end] != '\\' &&
           rest->text[end] != '"')
        end++;
    if (end == rest->size || rest->text[end] != '"')
        return NULL;
    const char *text = arena_copy(rest->text + start, end - start);
    *rest = (struct line){rest->text + end + 1, rest->size - end - 1};
    return text;
}

bool record_read(struct line line, struct record *out)
{
    *out = (struct record){.line = line};
    /* A line that begins as audit_begin writes it needs no parser, which is most of the cost. */
    if (!line.size || line.text[line.size - 1] != '}' ||
        !(out->time = take_plain(&line, "{\"v\":1,\"time\":\"")) ||
        !(out->id = take_plain(&line, ",\"id\":\"")) ||
        !(out->event_name = take_plain(&line, ",\"event\":\""))) {
        record_parse(out);
        out->time = record_text(out, "time");
        out->id = record_text(out, "id");
        out->event_name = record_text(out, "event");
    }
    while (out->event < EVENT_COUNT && !text_equal(audit_event_names[out->event], out->event_name))
        out->event++;
    out->damaged = !out->time || !out->id || !out->event_name;
    return !out->damaged;
}

const struct json *record_parse(struct record *record)
{
    struct json *tree;
    if (!record->tree && json_parse(record->line.text, record->line.size, 0, &tree) == 0)
        record->tree = tree;
    record->damaged = !record->tree;
    return record->tree;
}

const char *record_text(const struct record *record, const char *key)
{
    const struct json *member = json_get(record->tree, key);
    return member ? member->text : NULL;
}

bool record_is_failed_exit(const struct record *record)
{
    const char *reason = record_text(record, "reason");
    /* A kill that no caller asked for comes with a message. */
    bool asked_for =
        text_equal(reason, exit_reason_names[REASON_KILLED]) && !record_text(record, "message");
    return !asked_for && (json_get_number(record->tree, "exit_code") ||
                          (reason && !text_equal(reason, exit_reason_names[REASON_EXITED])));
}
