/* A hash table from 64-bit keys to 64-bit values; all zeros is an empty one. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

struct table_slot {
    uint64_t key; /* 0 in a free slot */
    uint64_t value;
};

struct key_table {
    struct table_slot *slots;
    size_t count, capacity;
};

/* A key that stands for `data` within `scope`, itself often a key. No one can aim at a given one.
 */
uint64_t table_key(uint64_t scope, const void *data, size_t size);
uint64_t table_key_of_inode(const struct stat *status);

/* The value's address, good until the next table_add. A new value is 0. */
uint64_t *table_add(struct key_table *table, uint64_t key);
uint64_t *table_find(const struct key_table *table, uint64_t key); /* or NULL */
void table_free(struct key_table *table);
