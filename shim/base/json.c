#include "base/json.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_gen.h>
#include <yajl/yajl_parse.h>

#include "base/fd.h"
#include "base/json_read.h"

/* yajl's own tree has no depth limit, cuts strings at NUL and saturates numbers, so this one is
 * built from its callbacks. They return 0 to stop the parse. */
struct parser {
    yajl_handle handle;
    const char *text;
    bool count_lines;
    size_t counted; /* bytes of text whose newlines are in `line` */
    unsigned line, depth, values;
    const char *key;
    struct json *root, *open, *previous;
};

static unsigned current_line(struct parser *parser)
{
    for (size_t end = yajl_get_bytes_consumed(parser->handle); parser->counted < end;)
        parser->line += parser->text[parser->counted++] == '\n';
    return parser->line;
}

static int add(struct parser *parser, enum json_type type, const char *text, size_t size)
{
    if (++parser->values > JSON_MAX_VALUES) {
        error_set(0, "more than the limit of %d values", JSON_MAX_VALUES);
        return 0;
    }
    struct json *node = arena_alloc(1, sizeof *node + size + 1);
    *node = (struct json){.type = type, .key = parser->key, .size = size, .parent = parser->open};
    node->text = memcpy(node + 1, text, size);
    node->line = parser->count_lines ? current_line(parser) : 0;
    if (!parser->open) {
        parser->root = node;
    } else {
        *(parser->previous ? &parser->previous->next : &parser->open->first) = node;
        parser->open->size++;
    }
    parser->previous = node;
    parser->key = NULL;
    return 1;
}

static int on_null(void *parser)
{
    return add(parser, JSON_NULL, "", 0);
}

static int on_bool(void *parser, int value)
{
    return value ? add(parser, JSON_BOOL, "true", 4) : add(parser, JSON_BOOL, "false", 5);
}

static int on_number(void *parser, const char *text, size_t size)
{
    return add(parser, JSON_NUMBER, text, size);
}

static int on_string(void *parser, const unsigned char *text, size_t size)
{
    return add(parser, JSON_STRING, (const char *)text, size);
}

static int on_key(void *context, const unsigned char *text, size_t size)
{
    struct parser *parser = context;
    parser->key = arena_copy((const char *)text, size);
    if (strlen(parser->key) == size)
        return 1;
    error_set(0, "a key holds a NUL character");
    return 0;
}

static int open_container(struct parser *parser, enum json_type type)
{
    if (++parser->depth > JSON_MAX_DEPTH) {
        error_set(0, "nested deeper than the limit of %d levels", JSON_MAX_DEPTH);
        return 0;
    }
    if (!add(parser, type, "", 0))
        return 0;
    parser->open = parser->previous;
    parser->previous = NULL;
    return 1;
}

static int on_object(void *parser)
{
    return open_container(parser, JSON_OBJECT);
}

static int on_array(void *parser)
{
    return open_container(parser, JSON_ARRAY);
}

static int by_key_then_line(const void *left, const void *right)
{
    const struct json *a = *(const struct json *const *)left;
    const struct json *b = *(const struct json *const *)right;
    int order = strcmp(a->key, b->key);
    return order ? order : (int)a->line - (int)b->line;
}

static int refuse_equal_keys(const struct json *object)
{
    const struct json **members = arena_alloc(object->size, sizeof(const struct json *));
    size_t count = 0;
    JSON_EACH(member, object)
        members[count++] = member;
    qsort(members, count, sizeof(const struct json *), by_key_then_line);
    for (size_t i = 1; i < count; i++)
        if (strcmp(members[i - 1]->key, members[i]->key) == 0)
            return json_fail(members[i], "the key appears twice");
    return 0;
}

static int on_close(void *context)
{
    struct parser *parser = context;
    struct json *closed = parser->open;
    parser->previous = closed;
    parser->open = closed->parent;
    parser->depth--;
    return closed->type != JSON_OBJECT || closed->size < 2 || refuse_equal_keys(closed) == 0;
}

/* Two common slips that yajl's own words would not lead anyone to. */
static const char *plain_reason(const struct parser *parser, size_t size)
{
    if (memchr(parser->text, '\0', size))
        return "it holds a NUL byte; save it as UTF-8";
    size_t at = parser->counted;
    if (!at || !strchr("]}", parser->text[--at]))
        return NULL;
    while (at && strchr(" \t\r\n", parser->text[at - 1]))
        at--;
    return at && parser->text[at - 1] == ',' ? "a comma before the closing bracket" : NULL;
}

static void blame_syntax(struct parser *parser, size_t size, enum json_flags flags)
{
    const char *plain = plain_reason(parser, size);
    char *reason = (char *)yajl_get_error(parser->handle, 0, NULL, 0);
    if (!reason)
        out_of_memory();
    reason[strcspn(reason, "\n")] = '\0';
    error_set(0, "not valid JSON (%s)%s", plain ? plain : reason,
              flags & JSON_ONE_LINE ? "; expected one object on one line" : "");
    if (!(flags & JSON_ONE_LINE))
        error_wrap("line %u", parser->line);
    yajl_free_error(parser->handle, (unsigned char *)reason);
}

int json_parse(const char *text, size_t size, enum json_flags flags, struct json **out)
{
    static const yajl_callbacks callbacks = {
        on_null,   on_bool, NULL,     NULL,     on_number, on_string,
        on_object, on_key,  on_close, on_array, on_close,
    };
    if (size > JSON_MAX_BYTES)
        return fail("larger than the limit of %d bytes", JSON_MAX_BYTES);
    size_t mark = size >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    struct parser parser = {.text = size ? text + mark : "", .line = 1};
    parser.count_lines = flags & JSON_TYPED_BY_HAND;
    parser.handle = yajl_alloc(&callbacks, NULL, &parser);
    if (!parser.handle)
        out_of_memory();
    yajl_config(parser.handle, yajl_allow_comments, parser.count_lines);

    yajl_status status = yajl_parse(parser.handle, (const uint8_t *)parser.text, size - mark);
    if (status == yajl_status_error || parser.count_lines || parser.depth)
        current_line(&parser);
    parser.count_lines = false;
    if (status == yajl_status_ok)
        status = yajl_complete_parse(parser.handle);
    /* yajl overlooks an unfinished string after the document, until a newline spoils it. */
    if (status == yajl_status_ok)
        status = yajl_parse(parser.handle, (const uint8_t *)"\n", 1);
    if (status == yajl_status_error)
        blame_syntax(&parser, size - mark, flags);
    yajl_free(parser.handle);
    if (status != yajl_status_ok || !parser.root)
        return -1;
    *out = parser.root;
    return 0;
}

int json_parse_file(int dir, const char *path, enum json_flags flags, struct json **out)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_reserve(&text, 16 << 10); /* what engines send fits in one read */
    if (read_file(dir, path, JSON_MAX_BYTES, &text) < 0)
        return -1;
    return json_parse(text.data, text.size, flags, out) < 0 ? fail_within("%s", path) : 0;
}

const struct json *json_get(const struct json *object, const char *key)
{
    JSON_EACH(member, object)
        if (text_equal(member->key, key))
            return member->type == JSON_NULL ? NULL : member;
    return NULL;
}

const char *json_get_text(const struct json *object, const char *key)
{
    const struct json *member = json_get(object, key);
    return member && member->type == JSON_STRING ? member->text : NULL;
}

uint64_t json_get_number(const struct json *object, const char *key)
{
    const struct json *member = json_get(object, key);
    uint64_t number = 0;
    if (member && member->type == JSON_NUMBER)
        text_to_number(member->text, &number);
    return number;
}

static void on_output(void *out, const char *text, size_t size)
{
    buffer_add(out, text, size);
}

void json_begin(struct json_writer *writer, struct buffer *out, bool pretty)
{
    *writer = (struct json_writer){yajl_gen_alloc(NULL), out, pretty};
    if (!writer->generator)
        out_of_memory();
    yajl_gen_config(writer->generator, yajl_gen_print_callback, on_output, out);
    yajl_gen_config(writer->generator, yajl_gen_beautify, pretty);
    yajl_gen_config(writer->generator, yajl_gen_indent_string, "  ");
}

void json_end(struct json_writer *writer)
{
    yajl_gen_free(writer->generator);
    if (!writer->pretty)
        buffer_add_text(writer->out, "\n");
}

static void put_utf8(struct json_writer *writer, const char *text, size_t size)
{
    AUTO_BUFFER struct buffer mended = {0};
    size_t copied = 0;
    for (size_t at = 0; at < size;) {
        uint32_t code;
        size_t length = utf8_decode(text + at, size - at, &code);
        if (!length) {
            buffer_add(&mended, text + copied, at - copied);
            buffer_add_text(&mended, "\xef\xbf\xbd");
            copied = ++at;
        }
        at += length;
    }
    if (copied)
        buffer_add(&mended, text + copied, size - copied);
    yajl_gen_string(writer->generator, (const uint8_t *)(copied ? mended.data : text),
                    copied ? mended.size : size);
}

static yajl_gen put_key(struct json_writer *writer, const char *key)
{
    if (key)
        put_utf8(writer, key, strlen(key));
    return writer->generator;
}

void json_open_object(struct json_writer *writer, const char *key)
{
    yajl_gen_map_open(put_key(writer, key));
}

void json_close_object(struct json_writer *writer)
{
    yajl_gen_map_close(writer->generator);
}

void json_open_array(struct json_writer *writer, const char *key)
{
    yajl_gen_array_open(put_key(writer, key));
}

void json_close_array(struct json_writer *writer)
{
    yajl_gen_array_close(writer->generator);
}

void json_put_bytes(struct json_writer *writer, const char *key, const char *data, size_t size)
{
    put_key(writer, key);
    put_utf8(writer, size ? data : "", size);
}

void json_put_text(struct json_writer *writer, const char *key, const char *text)
{
    if (text)
        json_put_bytes(writer, key, text, strlen(text));
}

void json_put_strings(struct json_writer *writer, const char *key, strings list)
{
    json_open_array(writer, key);
    EACH(text, list)
        json_put_text(writer, NULL, *text);
    json_close_array(writer);
}

void json_put_decimal(struct json_writer *writer, const char *key, const char *digits)
{
    yajl_gen_number(put_key(writer, key), digits, strlen(digits));
}

void json_put_number(struct json_writer *writer, const char *key, uint64_t number)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, number);
    json_put_decimal(writer, key, digits);
}

void json_put_signed(struct json_writer *writer, const char *key, int64_t number)
{
    yajl_gen_integer(put_key(writer, key), number);
}

void json_put_bool(struct json_writer *writer, const char *key, bool value)
{
    yajl_gen_bool(put_key(writer, key), value);
}

void json_put_null(struct json_writer *writer, const char *key)
{
    yajl_gen_null(put_key(writer, key));
}

void json_put_tree(struct json_writer *writer, const char *key, const struct json *tree)
{
    bool object = tree->type == JSON_OBJECT;
    if (object || tree->type == JSON_ARRAY) {
        (object ? json_open_object : json_open_array)(writer, key);
        JSON_EACH(child, tree)
            json_put_tree(writer, child->key, child);
        (object ? json_close_object : json_close_array)(writer);
    } else if (tree->type == JSON_STRING) {
        json_put_bytes(writer, key, tree->text, tree->size);
    } else if (tree->type == JSON_NUMBER) {
        json_put_decimal(writer, key, tree->text);
    } else if (tree->type == JSON_BOOL) {
        json_put_bool(writer, key, tree->text[0] == 't');
    } else {
        json_put_null(writer, key);
    }
}
