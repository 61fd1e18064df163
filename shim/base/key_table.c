#include "base/key_table.h"

#include <nettle/sha2.h>
#include <stdlib.h>

#include "base/arena.h"

enum {
    FIRST_CAPACITY = 64
};

uint64_t table_key(uint64_t scope, const void *data, size_t size)
{
    struct sha256_ctx hash;
    uint64_t key;
    sha256_init(&hash);
    sha256_update(&hash, sizeof scope, (const uint8_t *)&scope);
    sha256_update(&hash, size, data);
    sha256_digest(&hash, sizeof key, (uint8_t *)&key);
    return key ? key : 1;
}

uint64_t table_key_of_inode(const struct stat *status)
{
    return table_key(status->st_dev, &status->st_ino, sizeof status->st_ino);
}

/* The slot that holds the key, or the free one where it belongs. */
static struct table_slot *slot_for(const struct key_table *table, uint64_t key)
{
    for (size_t at = key;; at++) {
        struct table_slot *slot = &table->slots[at & (table->capacity - 1)];
        if (slot->key == key || !slot->key)
            return slot;
    }
}

static void grow(struct key_table *table)
{
    struct key_table old = *table;
    table->capacity = old.capacity ? old.capacity * 2 : FIRST_CAPACITY;
    table->slots = calloc(table->capacity, sizeof *table->slots);
    if (!table->slots)
        out_of_memory();
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *slot_for(table, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

uint64_t *table_add(struct key_table *table, uint64_t key)
{
    if (table->count >= table->capacity / 4 * 3)
        grow(table);
    struct table_slot *slot = slot_for(table, key);
    table->count += !slot->key;
    slot->key = key;
    return &slot->value;
}

uint64_t *table_find(const struct key_table *table, uint64_t key)
{
    struct table_slot *slot = table->count ? slot_for(table, key) : NULL;
    return slot && slot->key ? &slot->value : NULL;
}

void table_free(struct key_table *table)
{
    free(table->slots);
    *table = (struct key_table){0};
}
