/* From a JSON tree to C structs, by tables. A failure names the place: "process.args[2]: ...". */
#pragma once

#include "base/json.h"

typedef int json_reader(const struct json *value, void *out);

struct json_field {
    const char *key;
    json_reader *read;
    size_t offset;
    bool required;
};

/* A table ends with {0}. WHOLE hands the reader the struct itself, not one member. */
#define FIELD(key, read, type, member)           \
    {                                            \
        key, read, offsetof(type, member), false \
    }
#define REQUIRED(key, read, type, member)       \
    {                                           \
        key, read, offsetof(type, member), true \
    }
#define WHOLE(key, read)    \
    {                       \
        key, read, 0, false \
    }

/* The OCI way: unknown keys are ignored, and null is the same as absent. */
int json_read_object(const struct json *value, const struct json_field *fields, void *out);
/* For files that people write: an unknown key is an error, and null goes to the field's reader. */
int json_read_strict(const struct json *value, const struct json_field *fields, void *out);
/* For what programs send: an unknown key is an error, and null is the same as absent. */
int json_read_request(const struct json *value, const struct json_field *fields, void *out);

/* Defines `name`, which reads an object by the FIELDs that follow. */
#define JSON_OBJECT_READER(name, ...)                                 \
    static int name(const struct json *value, void *out)              \
    {                                                                 \
        static const struct json_field fields[] = {__VA_ARGS__, {0}}; \
        return json_read_object(value, fields, out);                  \
    }

/* Defines `name`, a reader that appends each element of an array to a LIST of type `list_type`. */
#define JSON_LIST_READER(name, list_type, read_item)             \
    static int name(const struct json *value, void *out)         \
    {                                                            \
        if (json_expect(value, JSON_ARRAY) < 0)                  \
            return -1;                                           \
        JSON_EACH(item, value)                                   \
            if (read_item(item, LIST_ADD((list_type *)out)) < 0) \
                return -1;                                       \
        return 0;                                                \
    }

/* The same for an object of items that have a `name`. A key that is in the list changes that item.
 */
#define JSON_NAMED_READER(reader, list_type, read_item)                                  \
    int reader(const struct json *value, void *out)                                      \
    {                                                                                    \
        __typeof__(list_type) *list = out;                                               \
        const size_t inherited = list->count;                                            \
        if (json_expect(value, JSON_OBJECT) < 0)                                         \
            return -1;                                                                   \
        JSON_EACH(member, value) {                                                       \
            size_t i = 0;                                                                \
            while (i < inherited && !text_equal(list->items[i].name, member->key))       \
                i++;                                                                     \
            if (read_item(member, i < inherited ? &list->items[i] : LIST_ADD(list)) < 0) \
                return -1;                                                               \
        }                                                                                \
        return 0;                                                                        \
    }

json_reader json_read_bool;    /* bool */
json_reader json_read_text;    /* const char *, with no NUL inside */
json_reader json_read_path;    /* the same for an absolute path, which is made clean */
json_reader json_read_strings; /* appends to strings */
json_reader json_read_u32;     /* uint32_t */
json_reader json_read_id;      /* a uid or gid: uint32_t, but not -1, which means "unchanged" */
json_reader json_read_u64;     /* uint64_t */
json_reader json_read_i64;     /* int64_t */
json_reader json_read_tree;    /* const struct json * */
/* uint64_t, from a number or a string as base/units.h reads it; null is UNLIMITED. */
json_reader json_read_size, json_read_duration, json_read_thousandths, json_read_count;

/* The index of the string in a NULL-terminated table, or -1. */
int json_read_choice(const struct json *value, const char *const *choices);
int json_expect(const struct json *value, enum json_type type);

void json_blame(const struct json *value); /* prefixes the recorded failure with the place */
#define json_fail(value, ...) (error_set(0, __VA_ARGS__), json_blame(value), -1)
#define json_fail_within(value) (json_blame(value), -1)
