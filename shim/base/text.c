#include "base/text.h"

#include <fnmatch.h>
#include <nettle/base64.h>
#include <stdlib.h>
#include <string.h>

#include "base/buffer.h"

bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t size = strlen(text);
    size_t suffix_size = strlen(suffix);
    return size >= suffix_size && strcmp(text + size - suffix_size, suffix) == 0;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t size = strlen(prefix);
    return strncmp(text, prefix, size) == 0 ? text + size : NULL;
}

bool text_among(const char *text, const char *const *table)
{
    for (; *table; table++)
        if (text_equal(text, *table))
            return true;
    return false;
}

bool text_matches_any(const char *text, const char *const *patterns, int flags)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, text, flags) == 0)
            return true;
    return false;
}

bool text_to_number(const char *text, uint64_t *out)
{
    uint64_t number = 0;
    for (const char *at = text; *at; at++)
        if (*at < '0' || *at > '9' || __builtin_mul_overflow(number, 10, &number) ||
            __builtin_add_overflow(number, *at - '0', &number))
            return false;
    if (*text)
        *out = number;
    return *text;
}

const char *base64_decode(const char *text, size_t size, size_t *decoded)
{
    struct base64_decode_ctx state;
    uint8_t *bytes = arena_alloc(BASE64_DECODE_LENGTH(size) + 1, 1);
    base64_decode_init(&state);
    *decoded = BASE64_DECODE_LENGTH(size);
    bool valid = base64_decode_update(&state, decoded, bytes, size, text);
    return valid && base64_decode_final(&state) ? (const char *)bytes : NULL;
}

/* mbrtowc would need a locale loaded from disk, and yajl lets surrogates and overlong forms by. */
size_t utf8_decode(const char *text, size_t size, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || length > size)
        return 0;
    *code &= 0x7fU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3f);
    }
    bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < smallest[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

void strings_add(strings *list, const char *text)
{
    *LIST_ADD(list) = text;
}

void strings_extend(strings *list, strings more)
{
    EACH(text, more)
        strings_add(list, *text);
}

bool strings_contain(strings list, const char *text)
{
    return list.count && text_among(text, list.items);
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

void strings_sort(strings list)
{
    if (list.count)
        qsort(list.items, list.count, sizeof *list.items, by_text);
}

strings strings_from(const char *const *table)
{
    strings list = {0};
    for (; *table; table++)
        strings_add(&list, *table);
    return list;
}

strings strings_split(const char *text, const char *separators)
{
    strings list = {0};
    char *rest;
    for (char *piece = strtok_r(arena_text(text), separators, &rest); piece;
         piece = strtok_r(NULL, separators, &rest))
        strings_add(&list, piece);
    return list;
}

const char *strings_join(strings list, const char *separator)
{
    AUTO_BUFFER struct buffer joined = {0};
    EACH(text, list) {
        if (text != list.items)
            buffer_add_text(&joined, separator);
        buffer_add_text(&joined, *text);
    }
    return arena_copy(joined.data, joined.size);
}

const char *env_name(const char *entry)
{
    return arena_copy(entry, strcspn(entry, "="));
}

const char *env_get(strings env, const char *name)
{
    size_t size = strlen(name);
    for (size_t i = env.count; i-- > 0;)
        if (strncmp(env.items[i], name, size) == 0 && env.items[i][size] == '=')
            return env.items[i] + size + 1;
    return NULL;
}
