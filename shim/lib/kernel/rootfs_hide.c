/* Masked and read-only paths. */
#include <linux/mount.h>
#include <sys/sysmacros.h>

#include "base/fd.h"
#include "lib/kernel/image.h"
#include "lib/kernel/rootfs.h"

static bool is_missing(void)
{
    return errno == ENOENT || errno == ENOTDIR;
}

/* 1 if it is, 0 if not, or a failure. */
static int is_root(int root, int target)
{
    struct statx a;
    struct statx b;
    if (statx(root, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &a) < 0 ||
        statx(target, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &b) < 0)
        return fail_errno("examine");
    return a.stx_mnt_id == b.stx_mnt_id && a.stx_ino == b.stx_ino;
}

static int make_readonly(int root, const char *path)
{
    AUTO_CLOSE int target = open_in_root(root, path, O_PATH);
    if (target < 0)
        return is_missing() ? 0 : fail_errno("open");
    /* A copy on top of the root would show only as "/..", and change nothing for "/". */
    int whole = is_root(root, target);
    if (whole)
        return whole < 0 ? -1
                         : mount_set_flags(root, (struct mount_flags){MOUNT_ATTR_RDONLY, 0}, false);
    AUTO_CLOSE int tree = mount_clone(target, "", true);
    if (tree < 0 || mount_set_flags(tree, (struct mount_flags){MOUNT_ATTR_RDONLY, 0}, true) < 0)
        return -1;
    return mount_attach(tree, target);
}

/* Anything else put there would be mounted, writable, over the very files that are to be hidden. */
static int open_null(int root)
{
    struct stat node;
    AUTO_CLOSE int null = image_open(root, "/dev/null", O_PATH);
    if (null < 0 || fstat(null, &node) < 0 || !S_ISCHR(node.st_mode) ||
        node.st_rdev != makedev(1, 3))
        return fail("the sandbox's /dev/null is not the null device");
    return take_fd(&null);
}

/* `empty` is a read-only tmpfs, made when the first folder needs it. */
static int mask(int root, const char *path, int null, int *empty)
{
    struct stat file;
    AUTO_CLOSE int target = open_in_root(root, path, O_PATH);
    if (target < 0 || fstat(target, &file) < 0)
        return is_missing() ? 0 : fail_errno("open");
    int whole = S_ISDIR(file.st_mode) ? is_root(root, target) : 0;
    if (whole)
        return whole < 0 ? -1 : fail("it is the root");
    if (S_ISDIR(file.st_mode) && *empty < 0) {
        *empty = mount_new("tmpfs", "tmpfs", STRINGS("mode=555"),
                           MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
        return *empty < 0 ? -1 : mount_attach(*empty, target);
    }
    AUTO_CLOSE int tree = mount_clone(S_ISDIR(file.st_mode) ? *empty : null, "", false);
    return tree < 0 ? -1 : mount_attach(tree, target);
}

int rootfs_hide_paths(const struct rootfs *rootfs)
{
    const struct spec *spec = rootfs->spec;
    AUTO_CLOSE int empty = -1;
    AUTO_CLOSE int null = spec->masked_paths.count ? open_null(rootfs->root) : -1;
    if (spec->masked_paths.count && null < 0)
        return -1;
    EACH(path, spec->masked_paths)
        if (mask(rootfs->root, *path, null, &empty) < 0)
            return fail_within("mask %s", *path);
    /* These are copies, so they come second and take the masks along. */
    EACH(path, spec->readonly_paths)
        if (make_readonly(rootfs->root, *path) < 0)
            return fail_within("make %s read-only", *path);
    return 0;
}
