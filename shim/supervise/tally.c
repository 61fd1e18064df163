#include "supervise/tally.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static void *must(void *memory)
{
    if (!memory)
        out_of_memory();
    return memory;
}

static struct tally_entry *entry_for(struct tally *tally, const char *name, size_t detail_size)
{
    for (size_t i = 0; i < tally->count; i++)
        if (!tally->entries[i].name || text_equal(tally->entries[i].name, name))
            return &tally->entries[i];

    tally->entries = must(reallocarray(tally->entries, tally->count + 1, sizeof *tally->entries));
    struct tally_entry *entry = &tally->entries[tally->count];
    *entry = (struct tally_entry){.detail = detail_size ? must(calloc(1, detail_size)) : NULL};
    if (tally->count++ < tally->capacity)
        entry->name = must(strdup(name));
    return entry;
}

struct tally_entry *tally_count(struct tally *tally, const char *name, size_t detail_size)
{
    struct tally_entry *entry = entry_for(tally, name, detail_size);
    entry->total++;
    entry->news++;
    return entry;
}
