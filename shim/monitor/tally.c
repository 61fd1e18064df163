#include "monitor/tally.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static struct tally_entry *entry_for(struct tally *tally, const char *name, size_t detail_size)
{
    size_t count = 0;
    struct tally_entry **link = &tally->first;
    for (; *link; link = &(*link)->next, count++)
        if (!(*link)->name || text_equal((*link)->name, name))
            return *link;

    /* One block holds the entry, its detail and its name. They last as long as the process. */
    struct tally_entry *entry = calloc(1, sizeof *entry + detail_size + strlen(name) + 1);
    if (!entry)
        out_of_memory();
    entry->detail = entry + 1;
    if (count < tally->capacity)
        entry->name = memcpy((char *)entry->detail + detail_size, name, strlen(name) + 1);
    return *link = entry;
}

struct tally_entry *tally_count(struct tally *tally, const char *name, size_t detail_size)
{
    struct tally_entry *entry = entry_for(tally, name, detail_size);
    entry->total++;
    entry->news++;
    return entry;
}
