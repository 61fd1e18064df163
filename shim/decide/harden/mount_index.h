/* mount_covering for those who ask once for each mount: a look-up costs the path's length. */
#pragma once

#include "lib/spec/spec.h"

/* Starts as {&list}. It catches up by itself with what is appended to the list. */
struct mount_index {
    const mount_list *mounts;
    size_t seen;
    LIST(size_t) sorted; /* the position of the last mount on each destination */
};

/* The last mount at or above `path`, or NULL. */
const struct mount *mount_index_covering(struct mount_index *index, const char *path);
