#include "commands/report/tally.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int by_name(const void *left, const void *right)
{
    return strncmp(((const struct tallied *)left)->name, ((const struct tallied *)right)->name,
                   TALLY_MAX_NAME);
}

static struct tallied *find(const struct name_tally *tally, const char *name)
{
    struct tallied *const *found = tfind(&(struct tallied){.name = name}, &tally->tree, by_name);
    return found ? *found : NULL;
}

bool tally_has(const struct name_tally *tally, const char *name)
{
    return find(tally, name);
}

void tally_remove(struct name_tally *tally, const char *name)
{
    struct tallied *entry = find(tally, name);
    if (!entry)
        return;
    tdelete(entry, &tally->tree, by_name);
    tally->names--;
    free(entry);
}

static void forget_half(struct name_tally *tally)
{
    struct arena_mark mark = arena_mark();
    tallied_list all = tally_top(tally, tally->names);
    for (size_t i = all.count / 2; i < all.count; i++)
        tally_remove(tally, all.items[i].name);
    arena_release(mark);
}

void tally_add(struct name_tally *tally, const char *name, uint64_t count)
{
    struct tallied *entry = find(tally, name);
    if (entry) {
        entry->count += count;
        return;
    }
    if (tally->names == TALLY_MAX_NAMES)
        forget_half(tally);
    size_t size = strnlen(name, TALLY_MAX_NAME);
    entry = calloc(1, sizeof *entry + size + 1);
    if (!entry)
        out_of_memory();
    *entry = (struct tallied){count, memcpy(entry + 1, name, size)};
    if (!tsearch(entry, &tally->tree, by_name))
        out_of_memory();
    tally->names++;
}

static void collect(const void *node, VISIT visit, void *list)
{
    if (visit == postorder || visit == leaf)
        *LIST_ADD((tallied_list *)list) = **(const struct tallied *const *)node;
}

static int by_count_then_name(const void *left, const void *right)
{
    const struct tallied *a = left;
    const struct tallied *b = right;
    if (a->count == b->count)
        return by_name(a, b);
    return a->count > b->count ? -1 : 1;
}

tallied_list tally_top(const struct name_tally *tally, size_t most)
{
    tallied_list list = {0};
    twalk_r(tally->tree, collect, &list);
    if (list.count)
        qsort(list.items, list.count, sizeof *list.items, by_count_then_name);
    if (list.count > most)
        list.count = most;
    return list;
}

void tally_free(struct name_tally *tally)
{
    tdestroy(tally->tree, free);
    *tally = (struct name_tally){0};
}
