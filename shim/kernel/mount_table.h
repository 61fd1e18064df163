/* The host's mount table. It is read once, and only by runs that ask, as it grows with the host. */
#pragma once

#include "base/text.h"

struct mount_entry {
    uint64_t id;
    const char *device; /* major:minor */
    const char *root;   /* the folder of that filesystem which is mounted */
    const char *point, *type;
    const char *options; /* the filesystem's, still escaped */
};
typedef LIST(struct mount_entry) mount_table;

int mount_table_read(mount_table *out);
const struct mount_entry *mount_table_find(mount_table table, uint64_t id);
const char *mount_entry_option(const struct mount_entry *entry, const char *name);
