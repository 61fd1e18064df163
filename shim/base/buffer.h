/* A growing run of bytes on the heap; all zeros is an empty one. Once used, a NUL follows it. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#include "base/error.h"

struct buffer {
    char *data;
    size_t size, capacity;
};

#define AUTO_BUFFER __attribute__((cleanup(buffer_free)))

/* Returns room for `more` bytes at the end; buffer_resize then says how many were filled. */
char *buffer_reserve(struct buffer *buffer, size_t more) __attribute__((returns_nonnull));
void buffer_resize(struct buffer *buffer, size_t size);
void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2);
void buffer_vformat(struct buffer *buffer, const char *format, va_list args)
    __attribute__((format(printf, 2, 0)));
/* For terminals: control characters, direction overrides and invalid UTF-8 become \xNN. */
void buffer_add_escaped(struct buffer *buffer, const char *text);
void buffer_drop_front(struct buffer *buffer, size_t size);
void buffer_free(struct buffer *buffer);
