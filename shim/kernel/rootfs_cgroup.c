/* /sys/fs/cgroup: the sandbox's own groups and no others. The JVM and Go read their limits here. */
#include <linux/mount.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "kernel/image.h"
#include "kernel/rootfs.h"

static int bind_group(const char *path, int target, struct mount_flags flags)
{
    AUTO_CLOSE int tree = mount_clone(AT_FDCWD, path, false);
    if (tree < 0 || mount_set_flags(tree, flags, false) < 0 ||
        mount_set_propagation(tree, MS_PRIVATE) < 0)
        return -1;
    return mount_attach(tree, target);
}

static int add_hierarchy(int top, const struct cgroup_folder *folder, struct mount_flags flags)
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
    return bind_group(folder->path, target, flags);
}

int rootfs_mount_cgroups(const struct rootfs *rootfs, const struct mount *mount, int target)
{
    const struct cgroups *cgroups = rootfs->cgroups;
    if (!cgroups->v1.count)
        return cgroups->unified ? bind_group(cgroups->unified, target, mount->flags) : 0;

    AUTO_CLOSE int top = mount_new("tmpfs", "tmpfs", STRINGS("mode=755"), 0);
    if (top < 0 || mount_attach(top, target) < 0)
        return -1;
    EACH(folder, cgroups->v1)
        if (add_hierarchy(top, folder, mount->flags) < 0)
            return -1;
    return mount_set_flags(top, mount->flags, false);
}
