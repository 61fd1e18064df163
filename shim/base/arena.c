#include "base/arena.h"
#include "base/buffer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* One malloc for each allocation keeps overruns visible to sanitizers. */
struct arena_block {
    struct arena_block *older;
    _Alignas(max_align_t) char data[];
};

static _Thread_local struct arena_block *newest;

void out_of_memory(void)
{
    fputs("agentsbx: out of memory\n", stderr);
    _exit(1);
}

void *arena_alloc(size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) ||
        __builtin_add_overflow(total, sizeof(struct arena_block), &total))
        out_of_memory();
    struct arena_block *block = calloc(1, total);
    if (!block)
        out_of_memory();
    block->older = newest;
    newest = block;
    return block->data;
}

char *arena_copy(const char *text, size_t size)
{
    char *copy = arena_alloc(size + 1, 1);
    if (size)
        memcpy(copy, text, size);
    return copy;
}

char *arena_text(const char *text)
{
    return arena_copy(text, strlen(text));
}

char *arena_format(const char *format, ...)
{
    AUTO_BUFFER struct buffer text = {0};
    va_list args;
    va_start(args, format);
    buffer_vformat(&text, format, args);
    va_end(args);
    return arena_copy(text.data, text.size);
}

struct arena_block *arena_mark(void)
{
    return newest;
}

void arena_release(struct arena_block *mark)
{
    while (newest != mark) {
        struct arena_block *block = newest;
        newest = block->older;
        free(block);
    }
}

void *list_grow(void *items, size_t count, size_t size)
{
    enum {
        FIRST_CAPACITY = 4
    };
    /* Capacity is implied: the first one, then each power of two. */
    if (items && (count < FIRST_CAPACITY || (count & (count - 1))))
        return items;
    void *grown = arena_alloc((count ? count * 2 : FIRST_CAPACITY) + 1, size);
    return items ? memcpy(grown, items, count * size) : grown;
}
