#include "base/json_read.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/path.h"
#include "base/units.h"

static void add_place(struct buffer *place, const struct json *value)
{
    if (!value->parent)
        return;
    add_place(place, value->parent);
    if (value->key) {
        buffer_format(place, "%s%.80s", place->size ? "." : "", value->key);
        return;
    }
    size_t index = 0;
    for (const struct json *at = value->parent->first; at && at != value; at = at->next)
        index++;
    buffer_format(place, "[%zu]", index);
}

void json_blame(const struct json *value)
{
    AUTO_BUFFER struct buffer place = {0};
    add_place(&place, value);
    if (place.size)
        error_wrap("%s", place.data);
    if (value->line)
        error_wrap("line %u", value->line);
}

int json_expect(const struct json *value, enum json_type type)
{
    static const char *const names[] = {
        [JSON_NULL] = "null",       [JSON_BOOL] = "true or false", [JSON_NUMBER] = "a number",
        [JSON_STRING] = "a string", [JSON_ARRAY] = "a list",       [JSON_OBJECT] = "an object",
    };
    if (value->type == type)
        return 0;
    return json_fail(value, "expected %s, found %s", names[type], names[value->type]);
}

static int fail_unknown(const struct json *member, const struct json_field *fields)
{
    strings known = {0};
    for (; fields->key; fields++)
        strings_add(&known, fields->key);
    return json_fail(member, "unknown key; known here: %s", strings_join(known, ", "));
}

enum leniency {
    IGNORE_UNKNOWN = 1,
    IGNORE_NULL = 2,
};

static int read_fields(const struct json *value, const struct json_field *fields, unsigned leniency,
                       void *out)
{
    if (json_expect(value, JSON_OBJECT) < 0)
        return -1;
    JSON_EACH(member, value) {
        const struct json_field *field = fields;
        while (field->key && strcasecmp(field->key, member->key) != 0)
            field++;
        if (!field->key && !(leniency & IGNORE_UNKNOWN))
            return fail_unknown(member, fields);
        if (!field->key || (member->type == JSON_NULL && leniency & IGNORE_NULL))
            continue;
        if (strcmp(field->key, member->key) != 0)
            return json_fail(member, "the key is spelled %s", field->key);
        if (field->read(member, (char *)out + field->offset) < 0)
            return -1;
    }
    for (; fields->key; fields++)
        if (fields->required && !json_get(value, fields->key))
            return json_fail(value, "%s is missing", fields->key);
    return 0;
}

int json_read_object(const struct json *value, const struct json_field *fields, void *out)
{
    return read_fields(value, fields, IGNORE_UNKNOWN | IGNORE_NULL, out);
}

int json_read_strict(const struct json *value, const struct json_field *fields, void *out)
{
    return read_fields(value, fields, 0, out);
}

int json_read_request(const struct json *value, const struct json_field *fields, void *out)
{
    return read_fields(value, fields, IGNORE_NULL, out);
}

int json_read_bool(const struct json *value, void *out)
{
    *(bool *)out = value->type == JSON_BOOL && value->text[0] == 't';
    return json_expect(value, JSON_BOOL);
}

int json_read_text(const struct json *value, void *out)
{
    if (json_expect(value, JSON_STRING) < 0)
        return -1;
    if (strlen(value->text) != value->size)
        return json_fail(value, "holds a NUL character");
    *(const char **)out = value->text;
    return 0;
}

int json_read_path(const struct json *value, void *out)
{
    if (json_read_text(value, out) < 0)
        return -1;
    *(const char **)out = path_clean(value->text);
    return value->text[0] == '/'
               ? 0
               : json_fail(value, "\"%.80s\" is not an absolute path", value->text);
}

JSON_LIST_READER(read_strings, strings, json_read_text)

int json_read_strings(const struct json *value, void *out)
{
    return read_strings(value, out);
}

static int read_up_to(const struct json *value, uint64_t most, uint64_t *out)
{
    if (json_expect(value, JSON_NUMBER) < 0)
        return -1;
    if (!text_to_number(value->text, out) || *out > most)
        return json_fail(value, "%.40s is not a whole number from 0 to %" PRIu64, value->text,
                         most);
    return 0;
}

static int read_narrow(const struct json *value, uint32_t most, uint32_t *out)
{
    uint64_t number = 0;
    int result = read_up_to(value, most, &number);
    *out = (uint32_t)number;
    return result;
}

int json_read_u32(const struct json *value, void *out)
{
    return read_narrow(value, UINT32_MAX, out);
}

int json_read_id(const struct json *value, void *out)
{
    return read_narrow(value, UINT32_MAX - 1, out);
}

int json_read_u64(const struct json *value, void *out)
{
    return read_up_to(value, UINT64_MAX, out);
}

int json_read_i64(const struct json *value, void *out)
{
    if (json_expect(value, JSON_NUMBER) < 0)
        return -1;
    bool negative = value->text[0] == '-';
    uint64_t size;
    if (!text_to_number(value->text + negative, &size) || size > INT64_MAX)
        return json_fail(value, "%.40s is not a whole number of 64 bits", value->text);
    *(int64_t *)out = negative ? -(int64_t)size : (int64_t)size;
    return 0;
}

int json_read_tree(const struct json *value, void *out)
{
    *(const struct json **)out = value;
    return 0;
}

static int read_quantity(const struct json *value, int (*parse)(const char *, uint64_t *),
                         uint64_t *out)
{
    const char *text = value->text;
    if (value->type == JSON_NULL) {
        *out = UNLIMITED;
        return 0;
    }
    if (value->type != JSON_NUMBER && json_read_text(value, &text) < 0)
        return -1;
    return parse(text, out) < 0 ? json_fail_within(value) : 0;
}

int json_read_size(const struct json *value, void *out)
{
    return read_quantity(value, parse_size, out);
}

int json_read_duration(const struct json *value, void *out)
{
    return read_quantity(value, parse_duration, out);
}

int json_read_thousandths(const struct json *value, void *out)
{
    return read_quantity(value, parse_thousandths, out);
}

int json_read_count(const struct json *value, void *out)
{
    return read_quantity(value, parse_count, out);
}

int json_read_choice(const struct json *value, const char *const *choices)
{
    const char *text;
    if (json_read_text(value, &text) < 0)
        return -1;
    for (int i = 0; choices[i]; i++)
        if (strcmp(text, choices[i]) == 0)
            return i;
    return json_fail(value, "\"%.80s\" is not one of %s", text,
                     strings_join(strings_from(choices), ", "));
}
