/* A group's folders and the files in them. Safe from any thread; nothing here uses the arena. */
#pragma once

#include "lib/cgroup/cgroup.h"

/* Whether a list such as "cpu,cpuacct" or "cpu io memory\n" holds the name. */
bool controllers_include(const char *list, const char *name);
bool folders_are_v2(const struct cgroups *cgroups);
const char *folder_v1(const struct cgroups *cgroups, const char *controller); /* or NULL */
/* Where the controller's files are, on either version, or NULL. */
const char *folder_of(const struct cgroups *cgroups, const char *controller);
/* The folder that lists the group's processes: the first that each of them enters. */
const char *folder_of_members(const struct cgroups *cgroups);

struct folder_text {
    char text[4096];
};

/* These take a NULL folder as one without files, and record no failure. */
int cgroup_folder_open(const char *folder, const char *file, int flags);
bool folder_has(const char *folder, const char *file);
/* Yields the start of the file, or "". */
const char *folder_read(const char *folder, const char *file, struct folder_text *out);
/* The number after `key` at the start of a line; with no key, the file's first. "max" is
 * UNLIMITED, and what is absent is 0. */
uint64_t folder_number(const char *folder, const char *file, const char *key);

int folder_write(const char *folder, const char *file, const char *value);

/* Calls `visit` on the folder and all below it, deepest first. One that is gone is skipped. */
typedef int folder_visitor(const char *folder, void *context);
int folder_walk(const char *folder, folder_visitor *visit, void *context);

/* For changes that v1 does not announce. Sleeps longer each time; false once the time is up. */
bool wait_a_little(uint64_t *waited_us);
