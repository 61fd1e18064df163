/*
 * Memory that lives as long as the command. Specs, policies and plans are built once and only read
 * afterwards, so nothing in them is freed on its own and nothing can be used after a free.
 * A loop that runs without end brackets each round with arena_mark and arena_release.
 * Each thread has its own arena. Running out of memory ends the process.
 */
#pragma once

#include <stddef.h>

#include "base/error.h"

#define NEVER_NULL __attribute__((returns_nonnull))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

void *arena_alloc(size_t count, size_t size) NEVER_NULL; /* zeroed */
char *arena_copy(const char *text, size_t size) NEVER_NULL;
char *arena_text(const char *text) NEVER_NULL;
char *arena_format(const char *format, ...) PRINTF_LIKE(1) NEVER_NULL;
#define NEW(type) ((type *)arena_alloc(1, sizeof(type)))

struct arena_mark {
    struct arena_block *block;
    size_t used;
};
struct arena_mark arena_mark(void);
void arena_release(struct arena_mark mark); /* frees all that was allocated since the mark */

_Noreturn void out_of_memory(void);

/*
 * A growing array in the arena; all zeros is an empty one. A zeroed element follows the last, so a
 * list of pointers that is not empty is NULL-terminated. Add only to a list that you started.
 */
#define LIST(type)    \
    struct {          \
        type *items;  \
        size_t count; \
    }
void *list_grow(void *items, size_t count, size_t size) NEVER_NULL;
/* Appends a zeroed element and yields its address. */
#define LIST_ADD(list)                                                                            \
    ((list)->items = list_grow((list)->items, (list)->count, sizeof(__typeof__(*(list)->items))), \
     &(list)->items[(list)->count++])
#define EACH(item, list) \
    for (__auto_type item = (list).items; (item) && (item) < (list).items + (list).count; (item)++)
