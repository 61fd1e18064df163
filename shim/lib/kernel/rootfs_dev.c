/* /dev: device nodes, the usual links and the console. */
#include <linux/mount.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "lib/kernel/image.h"
#include "lib/kernel/rootfs.h"

static int cover(int root, const char *path, int tree)
{
    AUTO_CLOSE int target = image_make(root, path, S_IFREG);
    return target < 0 ? fail_errno("make the mount point") : mount_attach(tree, target);
}

/* In a user namespace no node can be made, so the host's is bound, if it is the same device. */
static int bind_from_host(int root, const struct device *device)
{
    struct stat node;
    AUTO_CLOSE int tree = mount_clone(AT_FDCWD, device->path, false);
    if (tree < 0)
        return -1;
    if (fstat(tree, &node) < 0 || node.st_rdev != makedev(device->major, device->minor))
        return fail("the host's is another device");
    return cover(root, device->path, tree);
}

static int make_device(int root, int dev, const struct device *device)
{
    const char *folder = path_parent(device->path);
    const char *name = path_name(device->path);
    bool elsewhere = !text_equal(folder, "/dev");
    AUTO_CLOSE int other = elsewhere ? image_make(root, image_resolve(root, folder), S_IFDIR) : -1;
    dev = elsewhere ? other : dev;
    if (dev < 0)
        return fail_errno("make its folder");

    if (mknodat(dev, name, device->mode, makedev(device->major, device->minor)) < 0)
        return errno == EEXIST  ? 0
               : errno == EPERM ? bind_from_host(root, device)
                                : fail_errno("mknod");
    if ((device->uid || device->gid) &&
        fchownat(dev, name, device->uid, device->gid, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno("chown");
    return 0;
}

int rootfs_make_devices(const struct rootfs *rootfs)
{
    static const struct pair links[] = {
        {"ptmx", "pts/ptmx"},          {"fd", "/proc/self/fd"},       {"stdin", "/proc/self/fd/0"},
        {"stdout", "/proc/self/fd/1"}, {"stderr", "/proc/self/fd/2"},
    };
    EACH(mount, rootfs->spec->mounts)
        if (mount->kind == MOUNT_BIND && text_equal(mount->destination, "/dev"))
            return 0; /* someone else's, and not ours to fill */

    AUTO_CLOSE int dev = image_make(rootfs->root, "/dev", S_IFDIR);
    if (dev < 0)
        return fail_errno("open /dev");
    EACH(device, rootfs->spec->devices)
        if (make_device(rootfs->root, dev, device) < 0)
            return fail_within("the device %s", device->path);
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (symlinkat(links[i].value, dev, links[i].key) < 0 && errno != EEXIST)
            return fail_errno("link /dev/%s", links[i].key);
    return 0;
}

int rootfs_mount_console(int terminal)
{
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int tree = mount_clone(terminal, "", false);
    return tree < 0 || cover(root, "/dev/console", tree) < 0 ? fail_within("/dev/console") : 0;
}

int rootfs_lock_dev(void)
{
    AUTO_CLOSE int dev = open("/dev", O_PATH | O_CLOEXEC);
    return mount_set_flags(dev, (struct mount_flags){MOUNT_ATTR_RDONLY, 0}, false);
}
