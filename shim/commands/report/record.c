#include "commands/report/record.h"

#include <string.h>

#define NAME(text)             \
    {                          \
        text, sizeof(text) - 1 \
    }

static const struct {
    const char *text;
    size_t size;
} names[FIELDS] = {
    [FIELD_TIME] = NAME("time"),           [FIELD_ID] = NAME("id"),
    [FIELD_EVENT] = NAME("event"),         [FIELD_EXEC] = NAME("exec"),
    [FIELD_EXIT_CODE] = NAME("exit_code"), [FIELD_REASON] = NAME("reason"),
    [FIELD_MESSAGE] = NAME("message"),     [FIELD_WALL_MS] = NAME("wall_ms"),
    [FIELD_CPU_MS] = NAME("cpu_ms"),       [FIELD_MEMORY_PEAK] = NAME("memory_peak_bytes"),
    [FIELD_SYSCALL] = NAME("syscall"),     [FIELD_DETAIL] = NAME("detail"),
    [FIELD_NETWORK] = NAME("network"),     [FIELD_COUNT] = NAME("count"),
    [FIELD_RULE] = NAME("rule"),           [FIELD_HOST] = NAME("host"),
    [FIELD_PORT] = NAME("port"),           [FIELD_ALLOWED] = NAME("allowed"),
    [FIELD_SESSION] = NAME("session"),     [FIELD_IMAGE] = NAME("image"),
    [FIELD_CONTAINER] = NAME("container"), [FIELD_POD] = NAME("pod"),
    [FIELD_NAMESPACE] = NAME("namespace"),
};

struct scan {
    struct record *record;
    wants_detail *wants;
    const void *owner;
    char *free, *end;
};

static bool has_heading(const struct record *record)
{
    return record->field[FIELD_TIME] && record->field[FIELD_ID] && record->field[FIELD_EVENT];
}

static bool keep_member(void *context, const char *key, size_t key_size, const char *text,
                        size_t size)
{
    struct scan *scan = context;
    struct record *record = scan->record;
    size_t field = 0;
    while (field < FIELDS &&
           (names[field].size != key_size || memcmp(names[field].text, key, key_size) != 0))
        field++;
    if (field == FIELDS || record->field[field] || size >= (size_t)(scan->end - scan->free))
        return true;
    record->field[field] = scan->free;
    scan->free = mempcpy(scan->free, text, size);
    *scan->free++ = '\0';
    return field > FIELD_EVENT || !has_heading(record) ||
           (scan->wants && scan->wants(scan->owner, record->field[FIELD_EVENT]));
}

bool record_scan(struct line line, wants_detail *wants, const void *owner, struct buffer *space,
                 struct record *out)
{
    char *start = buffer_reserve(space, line.size);
    struct scan scan = {out, wants, owner, start, start + line.size};
    *out = (struct record){.line = line};
    const char *last = line.text + line.size;
    while (last > line.text && last[-1] == '\r')
        last--;
    return last > line.text && last[-1] == '}' &&
           json_scan(line.text, line.size, keep_member, &scan) && has_heading(out);
}

const struct json *record_parse(const struct record *record)
{
    struct json *tree;
    return json_parse(record->line.text, record->line.size, 0, &tree) < 0 ? NULL : tree;
}

bool record_is(const struct record *record, const char *event)
{
    return strcmp(record->field[FIELD_EVENT], event) == 0;
}

uint64_t record_number(const struct record *record, enum field field)
{
    uint64_t number = 0;
    if (record->field[field])
        text_to_number(record->field[field], &number);
    return number;
}

bool record_is_failed_exit(const struct record *record)
{
    const char *reason = record->field[FIELD_REASON];
    /* A kill that no caller asked for comes with a message. */
    bool asked_for = text_equal(reason, "killed") && !record->field[FIELD_MESSAGE];
    return record_is(record, "exit") && !asked_for &&
           (record_number(record, FIELD_EXIT_CODE) || (reason && !text_equal(reason, "exited")));
}
