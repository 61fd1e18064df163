/* For readers of streams, whose result must not depend on where reads happen to end. */
#pragma once

#include <string.h>

#include "base/buffer.h"
#include "decide/policy/policy.h"
#include "fuzz.h"

static inline struct policy default_policy(void)
{
    struct json *document;
    struct policy policy = policy_blank("fuzz");
    const char *text = policy_builtin("default");
    EXPECT(json_parse(text, strlen(text), JSON_TYPED_BY_HAND, &document) == 0);
    EXPECT(rules_read(json_get(document, "rules"), &policy.rules) == 0);
    EXPECT(masks_read(json_get(document, "masks"), &policy.masks) == 0);
    return policy;
}

/* Byte 1 repeats the next one some thousand times, so that short inputs pass a window's edge. */
static inline void stretch(const char *data, size_t size, struct buffer *out)
{
    buffer_reserve(out, size);
    for (size_t i = 0; i < size; i++) {
        size_t count = data[i] == 1 && i + 1 < size && out->size < 40000 ? 4090 : 1;
        i += count > 1;
        memset(buffer_reserve(out, count), data[i], count);
        buffer_resize(out, out->size + count);
    }
}

/* The size of the piece at `at`. It follows from the text, so that a finding can be repeated. */
static inline size_t piece_at(const struct buffer *text, size_t at)
{
    size_t size = 1 + ((uint8_t)text->data[at] + at) % (text->size < 1000 ? 5 : 3000);
    return size < text->size - at ? size : text->size - at;
}
