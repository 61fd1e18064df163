#include "lib/audit/shorten.h"

#include "base/digest.h"
#include "base/json.h"

enum {
    KEPT_OF_TEXT = 1 << 10,
    KEPT_OF_MEMBER = 16 << 10,
};

static void put_beginning(struct json_writer *writer, const struct json *value, size_t stop_at)
{
    bool object = value->type == JSON_OBJECT;
    if (object || value->type == JSON_ARRAY) {
        (object ? json_open_object : json_open_array)(writer, value->key);
        for (const struct json *child = value->first; child && writer->out->size < stop_at;
             child = child->next)
            put_beginning(writer, child, stop_at);
        (object ? json_close_object : json_close_array)(writer);
    } else if (value->type == JSON_STRING && value->size > KEPT_OF_TEXT) {
        json_put_bytes(writer, value->key, value->text, KEPT_OF_TEXT);
    } else {
        json_put_tree(writer, value->key, value);
    }
}

int record_shorten(struct buffer *record, size_t limit)
{
    struct json *whole;
    size_t size = record->size;
    struct digest digest = digest_of(record->data, size);
    if (json_parse(record->data, size, 0, &whole) < 0)
        return fail_within("cannot log so long a command; pass fewer arguments");

    struct json_writer writer;
    buffer_resize(record, 0);
    json_begin(&writer, record, false);
    json_open_object(&writer, NULL);
    JSON_EACH(member, whole)
        put_beginning(&writer, member, record->size + KEPT_OF_MEMBER);
    json_open_object(&writer, "shortened");
    json_put_number(&writer, "bytes", size);
    json_put_text(&writer, "sha256", digest.hex);
    json_close_object(&writer);
    json_close_object(&writer);
    json_end(&writer);
    return record->size > limit ? fail("cannot log so long a record; pass fewer arguments") : 0;
}
