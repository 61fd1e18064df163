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
typedef LIST(const struct mount_entry *) mount_entries;

int mount_table_read(void);                              /* before any of the others */
void mount_table_forget(void);                           /* so that it is read again */
const struct mount_entry *mount_table_find(uint64_t id); /* or NULL */
/* The mount of that very folder of the filesystem that has the shortest path, or NULL. */
const struct mount_entry *mount_table_showing(const char *device, const char *root);
mount_entries mount_table_below(const char *folder);
const char *mount_entry_option(const struct mount_entry *entry, const char *name);
