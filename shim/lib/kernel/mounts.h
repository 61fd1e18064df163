/* Single mounts, made and placed by descriptor, so no path is resolved twice. */
#pragma once

#include "lib/spec/spec.h"

/* What a mount needs of the host. It is taken before the sandbox's namespaces hide it. */
struct mount_source {
    int tree;      /* a detached copy of the mount's source, or -1 */
    int idmap;     /* a user namespace that holds its id mapping, or -1 */
    bool must_map; /* or the workload, under a host uid of its own, would lose its files */
    bool unmapped; /* the filesystem could not be mapped */
};
#define NO_MOUNT_SOURCE ((struct mount_source){.tree = -1, .idmap = -1})

bool mount_needs_mapping(const struct spec *spec, const struct mount *mount);
int mount_open_source(const struct spec *spec, const struct mount *mount, struct mount_source *out);

/* These return a detached mount. */
int mount_clone(int dir, const char *path, bool recursive);
int mount_new(const char *type, const char *source, strings options, uint64_t flags);

int mount_set_flags(int tree, struct mount_flags flags, bool recursive);
int mount_set_propagation(int tree, uint64_t propagation);
int mount_map_ids(int tree, int user_namespace, bool recursive);
/* Applies a mount's flags and id mapping to a detached tree. */
int mount_configure(int tree, const struct mount *mount, struct mount_source *source);
int mount_attach(int tree, int target);
