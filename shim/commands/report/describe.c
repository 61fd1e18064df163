#include "commands/report/describe.h"

#include <string.h>

#include "commands/report/print.h"

/*
 * A summary is the pieces whose member is present, in order, each as the member's value between
 * two texts. A member that is true prints only the texts.
 */
struct piece {
    const char *before, *key, *after;
};

#define SUMMARY(event, ...) static const struct piece event##_pieces[] = {__VA_ARGS__, {0}}
SUMMARY(EVENT_CREATE, {"", "args", ""}, {", image ", "image", ""}, {", session ", "session", ""},
        {", policy ", "policy", ""});
SUMMARY(EVENT_REFUSED, {"", "message", ""});
SUMMARY(EVENT_START, {"", "args", ""});
SUMMARY(EVENT_EXEC, {"", "args", ""}, {", session ", "session", ""});
SUMMARY(EVENT_DENIED, {"", "syscall", ""}, {" ", "detail", ""}, {"network access", "network", ""},
        {" (", "count", "x)"});
SUMMARY(EVENT_PROGRAMS, {"", "programs", ""});
SUMMARY(EVENT_RULE, {"", "rule", ""}, {" matched in ", "where", ""}, {": ", "action", ""});
SUMMARY(EVENT_EGRESS, {"", "host", ""}, {":", "port", ""}, {" allowed", "allowed", ""},
        {" refused: ", "refusal", ""}, {", open when the proxy died", "unfinished", ""},
        {" (", "count", "x)"});
SUMMARY(EVENT_INBOUND, {"port ", "port", ""}, {" from ", "address", ""},
        {" allowed", "allowed", ""}, {" refused: ", "refusal", ""},
        {", open when the proxy died", "unfinished", ""}, {" (", "count", "x)"});
SUMMARY(EVENT_DEAD_PORT, {"", "port", ""}, {"/", "protocol", ""}, {": ", "refusal", ""});
SUMMARY(EVENT_SWEPT, {"", "action", " "}, {"", "kind", ""}, {" ", "path", ""},
        {" -> ", "target", ""}, {": ", "setting", ""}, {" as ", "renamed", ""},
        {"and ", "dropped", " more"}, {" in ", "folder", ""});
SUMMARY(EVENT_PROTECTED, {"new ", "path", ""}, {" in ", "folder", ""},
        {", renamed ", "renamed", ""});
SUMMARY(EVENT_UPDATE, {"", "limits", ""});
SUMMARY(EVENT_KILL, {"signal ", "signal", ""}, {" to every process", "all", ""});
SUMMARY(EVENT_EXIT, {"status ", "exit_code", ""}, {" (", "reason", ")"}, {" after ", "wall_ms", ""},
        {", cpu ", "cpu_ms", ""}, {", memory ", "memory_peak_bytes", ""});
SUMMARY(EVENT_REPAIRED, {"removed an unfinished line of ", "bytes", ""}, {" from ", "file", ""});
SUMMARY(EVENT_EXPIRED, {"retention deleted the files up to ", "last_file", ""});
SUMMARY(EVENT_PAUSE, {0});
SUMMARY(EVENT_RESUME, {0});
SUMMARY(EVENT_DELETE, {0});
SUMMARY(EVENT_COUNT, {0}); /* one of a newer release: `show` lists its members */

/* An event that has no summary does not compile. */
#define PIECES_OF(event, name) event##_pieces,
static const struct piece *const summaries[] = {AUDIT_EVENTS(PIECES_OF) EVENT_COUNT_pieces};

static void add_bytes(struct buffer *out, const char *text, size_t size)
{
    for (const char *end = text + size; text < end; text += strlen(text) + 1) {
        buffer_add_text(out, text);
        if (text + strlen(text) < end)
            buffer_add_text(out, "\\x00");
    }
}

/* Quotes keep one argument from passing for several. */
static void add_word(struct buffer *out, const struct json *word)
{
    if (word->size && strcspn(word->text, " \"',;") == word->size) {
        buffer_add_text(out, word->text);
        return;
    }
    buffer_add_text(out, "\"");
    for (size_t i = 0; i < word->size; i++) {
        if (word->text[i] == '"' || word->text[i] == '\\')
            buffer_add_text(out, "\\");
        add_bytes(out, (const char[]){word->text[i], '\0'}, 1);
    }
    buffer_add_text(out, "\"");
}

static void add_number(struct buffer *out, const struct json *value)
{
    const char *key = value->key ? value->key : "";
    uint64_t number;
    bool whole = text_to_number(value->text, &number);
    if (whole && text_ends_with(key, "_ms"))
        buffer_add_text(out, about_duration(number));
    else if (whole && (strstr(key, "bytes") || TEXT_IS_ONE_OF(key, "sent", "received")))
        buffer_add_text(out, about_size(number));
    else
        buffer_add_text(out, value->text);
}

/* The number is printed with its own unit, so the key loses the one it has. */
static const char *label_of(const char *key)
{
    if (text_ends_with(key, "_ms") || text_ends_with(key, "_bytes"))
        return arena_copy(key, (size_t)(strrchr(key, '_') - key));
    return key;
}

static void add_value(struct buffer *out, const struct json *value)
{
    if (value->type == JSON_ARRAY || value->type == JSON_OBJECT) {
        JSON_EACH(child, value) {
            if (child != value->first)
                buffer_add_text(out, child->type == JSON_OBJECT ? "; " : " ");
            if (child->key)
                buffer_format(out, "%s=", label_of(child->key));
            (child->type == JSON_STRING ? add_word : add_value)(out, child);
        }
    } else if (value->type == JSON_NUMBER) {
        add_number(out, value);
    } else if (value->type == JSON_NULL) {
        buffer_add_text(out, "none");
    } else {
        add_bytes(out, value->text, value->size);
    }
}

static const char *text_of(const struct json *value)
{
    AUTO_BUFFER struct buffer text = {0};
    add_value(&text, value);
    return arena_copy(text.data, text.size);
}

const char *summarize_record(const struct record *record)
{
    AUTO_BUFFER struct buffer line = {0};
    const struct json *exec = json_get(record->tree, "exec");
    if (exec)
        buffer_format(&line, "[exec %s] ", exec->text);
    for (const struct piece *piece = summaries[record->event]; piece->key; piece++) {
        const struct json *value = json_get(record->tree, piece->key);
        if (!value || (value->type == JSON_BOOL && !text_equal(value->text, "true")))
            continue;
        buffer_add_text(&line, piece->before);
        if (value->type != JSON_BOOL)
            add_value(&line, value);
        buffer_add_text(&line, piece->after);
    }
    return arena_copy(line.data, line.size);
}

static bool is_told(const struct piece *pieces, const char *key)
{
    for (; pieces->key; pieces++)
        if (text_equal(pieces->key, key))
            return true;
    return TEXT_IS_ONE_OF(key, "v", "time", "id", "event", "exec", "seq", "prev", "hash");
}

static const char *describe_change(const struct json *change)
{
    const struct json *from = json_get(change, "from");
    const struct json *to = json_get(change, "to");
    const struct json *field = json_get(change, "field");
    const struct json *why = json_get(change, "why");
    return arena_format("changed %s: %s -> %s (%s)", field ? text_of(field) : "?",
                        from ? text_of(from) : "none", to ? text_of(to) : "none",
                        why ? text_of(why) : "?");
}

/* Short members share a line. */
static void add_fact(strings *lines, struct buffer *shared, const char *fact)
{
    enum {
        WIDTH = 76
    };
    if (shared->size && (!fact || shared->size + strlen(fact) > WIDTH)) {
        strings_add(lines, arena_text(shared->data));
        buffer_resize(shared, 0);
    }
    if (fact)
        buffer_format(shared, "%s%s", shared->size ? ", " : "", fact);
}

strings describe_record(const struct record *record)
{
    AUTO_BUFFER struct buffer shared = {0};
    strings lines = STRINGS(summarize_record(record));
    const struct piece *pieces = summaries[record->event];
    JSON_EACH(member, record->tree)
        if (!is_told(pieces, member->key) && !text_equal(member->key, "changes"))
            add_fact(&lines, &shared,
                     arena_format("%s %s", label_of(member->key), text_of(member)));
    add_fact(&lines, &shared, NULL);
    JSON_EACH(change, json_get(record->tree, "changes"))
        strings_add(&lines, describe_change(change));
    return lines;
}
