/*
 * JSON, read and written. json.c is the only file that calls yajl.
 *
 * Engines are written in Go, whose reader takes the last of two equal keys and ignores case. To
 * leave no room for reading one document two ways, equal keys are refused here, and json_read.h
 * refuses a key that differs from a known one only in case.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/text.h"

enum {
    JSON_MAX_BYTES = 16 << 20,
    JSON_MAX_DEPTH = 32,
    JSON_MAX_VALUES = 500000,
};

enum json_type {
    JSON_NULL,
    JSON_BOOL,
    JSON_NUMBER,
    JSON_STRING,
    JSON_ARRAY,
    JSON_OBJECT,
};

struct json {
    enum json_type type;
    unsigned line;    /* counted only with JSON_TYPED_BY_HAND */
    const char *key;  /* within an object */
    const char *text; /* a string's bytes, a number as written, "true" or "false" */
    size_t size;      /* of the text, which may hold NULs; or the number of children */
    struct json *parent, *first, *next;
};

enum json_flags {
    JSON_TYPED_BY_HAND = 1, /* allow comments, and name lines in messages */
    JSON_ONE_LINE = 2,      /* the caller knows which line of its input this is, and names it */
};

/* The tree is in the arena. A leading byte-order mark is skipped. */
int json_parse(const char *text, size_t size, enum json_flags flags, struct json **out);
int json_parse_file(int dir, const char *path, enum json_flags flags, struct json **out);

/* NULL when `object` is NULL or no object, or the member is absent or null. */
const struct json *json_get(const struct json *object, const char *key);
/* For documents that agentsbx wrote itself: NULL or 0 when absent or of another type. */
const char *json_get_text(const struct json *object, const char *key);
uint64_t json_get_number(const struct json *object, const char *key);

#define JSON_EACH(child, container) \
    for (const struct json *child = json_first(container); child; (child) = (child)->next)
static inline const struct json *json_first(const struct json *container)
{
    return container ? container->first : NULL;
}

/*
 * Writing. Each call takes the member's key, or NULL outside an object. Bytes that are not UTF-8
 * become U+FFFD, so the output is valid whatever goes in. json_end adds a newline.
 */
struct json_writer {
    void *generator;
    struct buffer *out;
    bool pretty;
};

void json_begin(struct json_writer *writer, struct buffer *out, bool pretty);
void json_end(struct json_writer *writer);
void json_open_object(struct json_writer *writer, const char *key);
void json_close_object(struct json_writer *writer);
void json_open_array(struct json_writer *writer, const char *key);
void json_close_array(struct json_writer *writer);
void json_put_bytes(struct json_writer *writer, const char *key, const char *data, size_t size);
void json_put_text(struct json_writer *writer, const char *key, const char *text); /* not NULL's */
void json_put_strings(struct json_writer *writer, const char *key, strings list);
void json_put_number(struct json_writer *writer, const char *key, uint64_t number);
void json_put_signed(struct json_writer *writer, const char *key, int64_t number);
/* A number that the caller has formatted, such as "0.25". */
void json_put_decimal(struct json_writer *writer, const char *key, const char *digits);
void json_put_bool(struct json_writer *writer, const char *key, bool value);
void json_put_null(struct json_writer *writer, const char *key);
void json_put_tree(struct json_writer *writer, const char *key, const struct json *tree);
