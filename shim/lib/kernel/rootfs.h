/* The sandbox's whole filesystem, built under one descriptor and then entered. */
#pragma once

#include "lib/cgroup/cgroup.h"
#include "lib/kernel/mounts.h"

struct rootfs {
    const struct spec *spec;
    const struct cgroups *cgroups;
    bool pivot; /* otherwise the root is changed with chroot */

    const char *place; /* where to assemble it; NULL for where it is */

    int root;                     /* -1 until it is opened */
    size_t placed;                /* how many of the mounts */
    struct mount_source *sources; /* one for each mount */
};

/* The creator takes the sources that need root on the host. Init takes the others as it goes. */
int rootfs_open_sources(struct rootfs *rootfs);
/* In init, in this order. */
int rootfs_attach(struct rootfs *rootfs);
/* Optional: the leading mounts that depend on neither the network nor the cgroups. */
int rootfs_begin_filling(struct rootfs *rootfs);
int rootfs_fill(struct rootfs *rootfs);
int rootfs_seal(struct rootfs *rootfs);
int rootfs_enter(struct rootfs *rootfs);

void rootfs_close(struct rootfs *rootfs);

/* The parts of rootfs_fill that have files of their own. */
int rootfs_make_devices(const struct rootfs *rootfs);
int rootfs_hide_paths(const struct rootfs *rootfs);
int rootfs_mount_cgroups(const struct cgroups *cgroups, struct mount_flags flags, int target);
int rootfs_copy_up(int from, int to);
/* Once the root is entered: puts the terminal at /dev/console. */
int rootfs_mount_console(int terminal);
/* And makes /dev read-only. Without root the workload owns it, as it is the only user there is. */
int rootfs_lock_dev(void);
