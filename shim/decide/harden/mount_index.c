#include "decide/harden/mount_index.h"

#include <string.h>

struct mount_range {
    size_t from, to;
};

static const char *destination_at(const struct mount_index *index, size_t rank)
{
    return index->mounts->items[index->sorted.items[rank]].destination;
}

static void insert(struct mount_index *index, size_t position)
{
    const char *destination = index->mounts->items[position].destination;
    struct mount_range range = {0, index->sorted.count};
    while (range.from < range.to) {
        size_t middle = (range.from + range.to) / 2;
        int order = strcmp(destination_at(index, middle), destination);
        if (order == 0) {
            index->sorted.items[middle] = position;
            return;
        }
        range = order < 0 ? (struct mount_range){middle + 1, range.to}
                          : (struct mount_range){range.from, middle};
    }
    *LIST_ADD(&index->sorted) = position;
    size_t *slot = index->sorted.items + range.from;
    memmove(slot + 1, slot, (index->sorted.count - 1 - range.from) * sizeof *slot);
    *slot = position;
}

static int byte_at(const struct mount_index *index, size_t rank, size_t offset)
{
    return (unsigned char)destination_at(index, rank)[offset];
}

/* The first of the range with at least `byte` at `offset`. All of them agree before that offset. */
static size_t first_with(const struct mount_index *index, struct mount_range range, size_t offset,
                         int byte)
{
    while (range.from < range.to) {
        size_t middle = (range.from + range.to) / 2;
        if (byte_at(index, middle, offset) < byte)
            range.from = middle + 1;
        else
            range.to = middle;
    }
    return range.from;
}

const struct mount *mount_index_covering(struct mount_index *index, const char *path)
{
    while (index->seen < index->mounts->count)
        insert(index, index->seen++);

    const struct mount *last = NULL;
    /* The destinations that begin as the path does, up to `offset`. The shortest is the first. */
    struct mount_range range = {0, index->sorted.count};
    for (size_t offset = 0; range.from < range.to; offset++) {
        int byte = (unsigned char)path[offset];
        int lowest = byte_at(index, range.from, offset);
        const struct mount *first = &index->mounts->items[index->sorted.items[range.from]];
        if (!lowest && (!byte || byte == '/' || offset == 1) && (!last || first > last))
            last = first;
        if (!byte)
            break;
        if (lowest != byte || byte_at(index, range.to - 1, offset) != byte)
            range = (struct mount_range){first_with(index, range, offset, byte),
                                         first_with(index, range, offset, byte + 1)};
    }
    return last;
}
