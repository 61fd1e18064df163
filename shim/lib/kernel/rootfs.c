#include "lib/kernel/rootfs.h"

#include <sched.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "lib/kernel/image.h"
#include "lib/kernel/labels.h"
#include "lib/kernel/namespaces.h"
#include "lib/spec/id_maps.h"

#ifndef MOUNT_ATTR_RDONLY
#include <linux/mount.h>
#endif

static const struct mount_flags sealed = {MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
                                          0};

static int open_root(const struct spec *spec)
{
    if (!spec->root.path)
        return mount_new("tmpfs", "tmpfs", STRINGS("mode=755"), 0);
    /* What is mounted below a hardened root was never judged, so it is left behind. */
    uint64_t propagation = spec->root_propagation & MS_PRIVATE ? MS_PRIVATE : MS_SLAVE;
    AUTO_CLOSE int root = mount_clone(AT_FDCWD, spec->root.path, !spec->destinations_resolved);
    return root < 0 || mount_set_propagation(root, propagation | MS_REC) < 0 ? -1 : take_fd(&root);
}

static int open_mapped_root(struct rootfs *rootfs)
{
    int users = namespace_for_own_uids(&rootfs->spec->own_uids, (struct id_maps){0});
    if (users < 0 || !rootfs->spec->root.path)
        return users < 0 ? -1 : 0;
    if ((rootfs->root = open_root(rootfs->spec)) < 0 ||
        mount_map_ids(rootfs->root, users, false) < 0)
        return fail_within("the root filesystem");
    return 0;
}

int rootfs_open_sources(struct rootfs *rootfs)
{
    const struct spec *spec = rootfs->spec;
    /* Init will not be the host's root, or its mounts are to stay peers of the host's. */
    bool all =
        geteuid() == 0 && (spec->namespaces[NS_USER].wanted || spec->root_propagation & MS_SHARED);
    rootfs->sources = arena_alloc(spec->mounts.count, sizeof *rootfs->sources);
    for (size_t i = 0; i < spec->mounts.count; i++)
        rootfs->sources[i] = NO_MOUNT_SOURCE;
    if (spec->own_uids.map.count && open_mapped_root(rootfs) < 0)
        return -1;
    EACH(mount, spec->mounts)
        if ((all || mount_needs_mapping(spec, mount)) &&
            mount_open_source(spec, mount, &rootfs->sources[mount - spec->mounts.items]) < 0)
            return fail_within("the mount on %s", mount->destination);
    return 0;
}

void rootfs_close(struct rootfs *rootfs)
{
    close_fd(&rootfs->root);
    for (size_t i = 0; rootfs->sources && i < rootfs->spec->mounts.count; i++)
        close_fd(&rootfs->sources[i].tree);
}

static bool has_own_namespace(const struct spec *spec)
{
    return namespaces_to_make(spec) & CLONE_NEWNS;
}

int rootfs_attach(struct rootfs *rootfs)
{
    const struct spec *spec = rootfs->spec;
    if (has_own_namespace(spec) && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return fail_errno("stop mounts from reaching the host");
    if (rootfs->root < 0 && (rootfs->root = open_root(spec)) < 0)
        return fail_within("the root filesystem");
    /* Look-ups start under whatever is mounted on "/", so the host's paths still work. */
    const char *place = rootfs->place ? rootfs->place : spec->root.path ? spec->root.path : "/";
    AUTO_CLOSE int target = open(place, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (target < 0)
        return fail_errno("open the root filesystem %s", place);
    return mount_attach(rootfs->root, target) < 0 ? fail_within("the root filesystem") : 0;
}

/* An image that made these a link could have them mounted, and later trusted, somewhere else. */
static bool must_be_plain(const struct mount *mount)
{
    return TEXT_IS_ONE_OF(mount->destination, "/proc", "/sys", "/dev");
}

static int open_target(const struct rootfs *rootfs, const struct mount *mount, mode_t type)
{
    bool follow = !rootfs->spec->destinations_resolved && !must_be_plain(mount);
    const char *path =
        follow ? image_resolve(rootfs->root, mount->destination) : mount->destination;
    struct stat found;
    AUTO_CLOSE int target = image_make(rootfs->root, path, type);
    if (target < 0 || fstat(target, &found) < 0)
        return fail_errno("make the mount point");
    if (S_ISLNK(found.st_mode) && !mount->on_link)
        return fail("the mount point is a symbolic link");
    return take_fd(&target);
}

static const char *option_on_host(const struct spec *spec, const char *option)
{
    uint64_t inside;
    uint32_t outside;
    const char *digits = text_after(option, "uid=");
    if (!digits || !text_to_number(digits, &inside) || inside > UINT32_MAX ||
        !id_maps_find(spec->own_uids.map, (uint32_t)inside, &outside))
        return option;
    return arena_format("uid=%u", outside);
}

static strings options_for(const struct rootfs *rootfs, const struct mount *mount, int target)
{
    strings options = {0};
    struct stat covered;
    /* As with runc, a tmpfs takes the mode of what it covers, unless a later option says another.
     */
    if (text_equal(mount->type, "tmpfs") && fstat(target, &covered) == 0 &&
        (covered.st_mode & ALLPERMS) != 0755)
        strings_add(&options, arena_format("mode=%o", covered.st_mode & ALLPERMS));
    EACH(option, mount->options)
        strings_add(&options, option_on_host(rootfs->spec, *option));
    const char *label = rootfs->spec->mount_label;
    if (label && *label && TEXT_IS_ONE_OF(mount->type, "tmpfs", "devpts") && selinux_is_enabled())
        strings_add(&options, arena_format("context=%s", label));
    return options;
}

static int new_filesystem(const struct rootfs *rootfs, const struct mount *mount, int target)
{
    uint64_t flags = mount->flags.set | mount->tree_flags.set;
    uint64_t later = mount->copy_up ? flags & MOUNT_ATTR_RDONLY : 0;
    AUTO_CLOSE int tree =
        mount_new(mount->type, mount->source, options_for(rootfs, mount, target), flags & ~later);
    if (tree < 0 || (mount->copy_up && rootfs_copy_up(target, tree) < 0) ||
        mount_set_flags(tree, (struct mount_flags){later, 0}, false) < 0)
        return -1;
    return take_fd(&tree);
}

static int write_text(int dir, const char *name, const char *text)
{
    AUTO_CLOSE int file = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return file < 0 || write_all(file, text, strlen(text)) < 0 ? fail_errno("write") : 0;
}

/* The text lives in the sandbox's own /dev, under a name that is gone once it is mounted. */
static int mount_text(const struct rootfs *rootfs, const char *text, int target)
{
    static const char name[] = ".text";
    AUTO_CLOSE int dev = image_open(rootfs->root, "/dev", O_PATH | O_DIRECTORY);
    AUTO_CLOSE int tree = write_text(dev, name, text) < 0 ? -1 : mount_clone(dev, name, false);
    if (tree < 0 || mount_set_flags(tree, sealed, false) < 0 || mount_attach(tree, target) < 0)
        return -1;
    return unlinkat(dev, name, 0) < 0 ? fail_errno("remove /dev/%s", name) : 0;
}

/* A root that starts empty is ours to write in, which is quicker than a mount. */
static int place_directly(const struct rootfs *rootfs, const struct mount *mount)
{
    const char *name = path_name(mount->destination);
    AUTO_CLOSE int parent = image_make(rootfs->root, path_parent(mount->destination), S_IFDIR);
    if (parent < 0 || (mount->kind == MOUNT_SYMLINK && symlinkat(mount->source, parent, name) < 0))
        return fail_errno("make");
    return mount->kind == MOUNT_TEXT ? write_text(parent, name, mount->data) : 0;
}

static mode_t type_of(const struct mount *mount, const struct mount_source *source)
{
    struct stat file;
    if (mount->kind == MOUNT_BIND && fstat(source->tree, &file) == 0)
        return file.st_mode;
    return mount->kind == MOUNT_TEXT ? S_IFREG : S_IFDIR;
}

static int place(const struct rootfs *rootfs, const struct mount *mount,
                 struct mount_source *source)
{
    if (mount->kind == MOUNT_SYMLINK || (mount->kind == MOUNT_TEXT && !rootfs->spec->root.path))
        return place_directly(rootfs, mount);
    if (mount->kind == MOUNT_BIND && source->tree < 0 &&
        mount_open_source(rootfs->spec, mount, source) < 0)
        return -1;
    AUTO_CLOSE int target = open_target(rootfs, mount, type_of(mount, source));
    if (target < 0)
        return mount->optional && (errno == EROFS || errno == EACCES) ? 0 : -1;
    if (mount->point_only)
        return 0;
    if (mount->kind == MOUNT_TEXT)
        return mount_text(rootfs, mount->data, target);
    if (mount->kind == MOUNT_FILESYSTEM && TEXT_IS_ONE_OF(mount->type, "cgroup", "cgroup2"))
        return rootfs_mount_cgroups(rootfs->cgroups, mount->flags, target);

    bool ready = source->tree >= 0;
    AUTO_CLOSE int tree = ready                       ? take_fd(&source->tree)
                          : mount->kind == MOUNT_SELF ? mount_clone(target, "", mount->recursive)
                                                      : new_filesystem(rootfs, mount, target);
    if (tree < 0 || (!ready && (mount->kind == MOUNT_SELF || mount->idmap) &&
                     mount_configure(tree, mount, source) < 0))
        return -1;
    return mount_attach(tree, target) < 0 ? -1 : mount_set_propagation(tree, mount->propagation);
}

static int place_mounts(struct rootfs *rootfs, bool early)
{
    for (; rootfs->placed < rootfs->spec->mounts.count; rootfs->placed++) {
        const struct mount *mount = &rootfs->spec->mounts.items[rootfs->placed];
        /* What is copied up must count against the memory limit. */
        if (early && (mount->copy_up || TEXT_IS_ONE_OF(mount->type, "sysfs", "cgroup", "cgroup2")))
            break;
        if (place(rootfs, mount, &rootfs->sources[rootfs->placed]) < 0)
            return fail_within("the mount on %s", mount->destination);
    }
    return 0;
}

int rootfs_begin_filling(struct rootfs *rootfs)
{
    return place_mounts(rootfs, true);
}

int rootfs_fill(struct rootfs *rootfs)
{
    const struct spec *spec = rootfs->spec;
    if (place_mounts(rootfs, false) < 0 || rootfs_make_devices(rootfs) < 0)
        return -1;

    const char *cwd = spec->process.cwd ? spec->process.cwd : "/";
    AUTO_CLOSE int made = image_make(rootfs->root, image_resolve(rootfs->root, cwd), S_IFDIR);
    struct stat folder;
    if (made < 0 || fstat(made, &folder) < 0)
        return fail_errno("make the working directory %s", cwd);
    return S_ISDIR(folder.st_mode) ? 0 : fail("the working directory %s is not a directory", cwd);
}

static int change_root(const struct rootfs *rootfs)
{
    if (fchdir(rootfs->root) < 0)
        return -1;
    if (!has_own_namespace(rootfs->spec))
        return chroot(".");
    if (!rootfs->pivot)
        return rootfs->spec->root.path && mount(".", "/", NULL, MS_MOVE, NULL) < 0 ? -1
                                                                                   : chroot(".");
    /* This leaves the old root on top of the new one, from where it is dropped whole. */
    return syscall(SYS_pivot_root, ".", ".") < 0 ? -1 : umount2(".", MNT_DETACH);
}

int rootfs_seal(struct rootfs *rootfs)
{
    const struct spec *spec = rootfs->spec;
    struct mount_flags flags = {spec->root.readonly ? MOUNT_ATTR_RDONLY : 0, 0};
    flags.set |= spec->destinations_resolved ? MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV : 0;
    return rootfs_hide_paths(rootfs) < 0 ? -1 : mount_set_flags(rootfs->root, flags, false);
}

int rootfs_enter(struct rootfs *rootfs)
{
    uint64_t propagation = rootfs->spec->root_propagation;
    if (change_root(rootfs) < 0 || chdir("/") < 0)
        return fail_errno("enter the root filesystem");
    /* Every mount is private by now unless it asked otherwise. */
    return mount_set_propagation(rootfs->root, propagation & MS_PRIVATE ? 0 : propagation);
}
