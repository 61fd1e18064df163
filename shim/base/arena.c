#include "base/arena.h"
#include "base/buffer.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Under a sanitizer each allocation is a block of its own, so that overruns stay visible. */
#ifdef ARENA_SEPARATE
enum {
    BLOCK_BYTES = 0
};
#else
enum {
    BLOCK_BYTES = 16 << 10
};
#endif

struct arena_block {
    struct arena_block *older;
    size_t used, size;
    _Alignas(max_align_t) char data[];
};

static _Thread_local struct arena_block *newest;

void out_of_memory(void)
{
    fputs("agentsbx: out of memory\n", stderr);
    _exit(1);
}

static void add_block(size_t size)
{
    struct arena_block *block = malloc(sizeof *block + size);
    if (!block)
        out_of_memory();
    *block = (struct arena_block){newest, 0, size};
    newest = block;
}

void *arena_alloc(size_t count, size_t size)
{
    const size_t alignment = _Alignof(max_align_t);
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > SIZE_MAX / 2)
        out_of_memory();
    if (!newest || newest->used + total > newest->size)
        add_block(total > BLOCK_BYTES ? total : BLOCK_BYTES);
    char *start = newest->data + newest->used;
    newest->used += (total + alignment - 1) / alignment * alignment;
    return memset(start, 0, total);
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

struct arena_mark arena_mark(void)
{
    return (struct arena_mark){newest, newest ? newest->used : 0};
}

void arena_release(struct arena_mark mark)
{
    while (newest != mark.block) {
        struct arena_block *block = newest;
        newest = block->older;
        free(block);
    }
    if (newest)
        newest->used = mark.used;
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
