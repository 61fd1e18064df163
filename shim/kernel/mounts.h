/* Single mounts, made and placed by descriptor, so no path is resolved twice. */
#pragma once

#include "spec/spec.h"

/* What a mount needs of the host. It is taken before the sandbox's namespaces hide it. */
struct mount_source {
    int tree;      /* a detached copy of a bind mount's source, or -1 */
    int idmap;     /* a user namespace that holds its id mapping, or -1 */
    bool unmapped; /* the filesystem could not be mapped */
};

int mount_open_source(const struct mount *mount, const struct id_maps *fallback_maps,
                      struct mount_source *out);

/* These return a detached mount. */
int mount_clone(int dir, const char *path, bool recursive);
int mount_new(const char *type, const char *source, strings options, uint64_t flags);

int mount_set_flags(int tree, struct mount_flags flags, bool recursive);
int mount_set_propagation(int tree, uint64_t propagation);
/* Applies a mount's flags and id mapping to a detached tree. */
int mount_configure(int tree, const struct mount *mount, struct mount_source *source);
int mount_attach(int tree, int target);
