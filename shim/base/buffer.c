#include "base/buffer.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/text.h"

char *buffer_reserve(struct buffer *buffer, size_t more)
{
    if (more > SIZE_MAX / 4)
        out_of_memory();
    size_t needed = buffer->size + more + 1;
    if (!buffer->data || needed > buffer->capacity) {
        size_t doubled = buffer->capacity ? buffer->capacity * 2 : 256;
        buffer->capacity = needed > doubled ? needed : doubled;
        char *grown = realloc(buffer->data, buffer->capacity);
        if (!grown)
            out_of_memory();
        buffer->data = grown;
        grown[buffer->size] = '\0';
    }
    return buffer->data + buffer->size;
}

void buffer_resize(struct buffer *buffer, size_t size)
{
    buffer->size = size;
    if (buffer->data)
        buffer->data[size] = '\0';
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    char *end = buffer_reserve(buffer, size);
    if (size)
        memcpy(end, data, size);
    buffer_resize(buffer, buffer->size + size);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_vformat(struct buffer *buffer, const char *format, va_list args)
{
    /* Most texts fit in the room that there is. The first try measures one that does not. */
    va_list again;
    va_copy(again, args);
    char *end = buffer_reserve(buffer, 0);
    size_t room = buffer->capacity - buffer->size;
    int size = vsnprintf(end, room, format, args);
    if (size >= 0 && (size_t)size >= room)
        size = vsnprintf(buffer_reserve(buffer, (size_t)size), (size_t)size + 1, format, again);
    va_end(again);
    if (size < 0)
        out_of_memory();
    buffer_resize(buffer, buffer->size + (size_t)size);
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    buffer_vformat(buffer, format, args);
    va_end(args);
}

static bool steers_terminal(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

void buffer_add_escaped(struct buffer *buffer, const char *text)
{
    buffer_reserve(buffer, 0);
    for (const char *end = text + strlen(text); text < end;) {
        uint32_t code;
        size_t size = utf8_decode(text, (size_t)(end - text), &code);
        if (size && !steers_terminal(code)) {
            buffer_add(buffer, text, size);
            text += size;
        } else {
            buffer_format(buffer, "\\x%02x", (unsigned char)*text++);
        }
    }
}

void buffer_drop_front(struct buffer *buffer, size_t size)
{
    if (!size)
        return;
    memmove(buffer->data, buffer->data + size, buffer->size - size);
    buffer_resize(buffer, buffer->size - size);
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
