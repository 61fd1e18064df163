/* /sys/fs/cgroup: the sandbox's own groups and no others. The JVM and Go read their limits here. */
#include <linux/mount.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "kernel/image.h"
#include "kernel/rootfs.h"

static int clone_group(const char *path, struct mount_flags flags)
{
    AUTO_CLOSE int tree = mount_clone(AT_FDCWD, path, false);
    if (tree < 0 || mount_set_flags(tree, flags, false) < 0 ||
        mount_set_propagation(tree, MS_PRIVATE) < 0)
        return -1;
    return take_fd(&tree);
}

static int add_hierarchy(int top, const struct cgroup_folder *folder, int tree)
{
    const char *named = text_after(folder->controllers, "name=");
    const char *name = named ? named : folder->controllers;
    AUTO_CLOSE int target = mkdirat(top, name, 0755) < 0 ? -1 : image_open(top, name, O_PATH);
    if (target < 0)
        return fail_errno("make %s", name);
    strings controllers = strchr(name, ',') ? strings_split(name, ",") : (strings){0};
    EACH(controller, controllers)
        if (symlinkat(name, top, *controller) < 0)
            return fail_errno("link %s", *controller);
    return mount_attach(tree, target);
}

int rootfs_mount_cgroups(const struct cgroups *cgroups, struct mount_flags flags, int target)
{
    if (!cgroups->v1.count) {
        AUTO_CLOSE int tree = cgroups->unified ? clone_group(cgroups->unified, flags) : -1;
        return !cgroups->unified ? 0 : tree < 0 ? -1 : mount_attach(tree, target);
    }
    /* All are taken first, as the target may be the very folder that they lie in. */
    int *trees = arena_alloc(cgroups->v1.count, sizeof *trees);
    for (size_t i = 0; i < cgroups->v1.count; i++)
        if ((trees[i] = clone_group(cgroups->v1.items[i].path, flags)) < 0)
            return -1;
    AUTO_CLOSE int top = mount_new("tmpfs", "tmpfs", STRINGS("mode=755"), 0);
    if (top < 0 || mount_attach(top, target) < 0)
        return -1;
    for (size_t i = 0; i < cgroups->v1.count; i++) {
        AUTO_CLOSE int tree = trees[i];
        if (add_hierarchy(top, &cgroups->v1.items[i], tree) < 0)
            return -1;
    }
    return mount_set_flags(top, flags, false);
}
