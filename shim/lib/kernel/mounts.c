#include "lib/kernel/mounts.h"

#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "lib/kernel/image.h"
#include "lib/kernel/namespaces.h"

/* glibc wraps these calls only from 2.36, and before that its header clashes with the kernel's. */
#ifndef FSOPEN_CLOEXEC
#include <linux/mount.h>
#endif

static int set_attributes(int tree, bool recursive, struct mount_attr attributes)
{
    unsigned flags = AT_EMPTY_PATH | (recursive ? AT_RECURSIVE : 0);
    return (int)syscall(SYS_mount_setattr, tree, "", flags, &attributes, sizeof attributes);
}

int mount_set_flags(int tree, struct mount_flags flags, bool recursive)
{
    struct mount_attr attributes = {.attr_set = flags.set, .attr_clr = flags.clear};
    if ((flags.set || flags.clear) && set_attributes(tree, recursive, attributes) < 0)
        return fail_errno("set mount flags");
    return 0;
}

int mount_set_propagation(int tree, uint64_t propagation)
{
    struct mount_attr attributes = {.propagation = propagation & ~(uint64_t)MS_REC};
    if (propagation && set_attributes(tree, propagation & MS_REC, attributes) < 0)
        return fail_errno("set mount propagation");
    return 0;
}

int mount_clone(int dir, const char *path, bool recursive)
{
    unsigned flags =
        OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | (recursive ? AT_RECURSIVE : 0);
    int tree = (int)syscall(SYS_open_tree, dir, path, flags);
    return tree < 0 ? fail_errno("bind%s%s", *path ? " " : "", path) : tree;
}

static int configure(int context, const char *key, const char *value)
{
    return (int)syscall(SYS_fsconfig, context, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key,
                        value, 0);
}

int mount_new(const char *type, const char *source, strings options, uint64_t flags)
{
    AUTO_CLOSE int context = (int)syscall(SYS_fsopen, type, FSOPEN_CLOEXEC);
    if (context < 0 || (source && configure(context, "source", source) < 0))
        return fail_errno("make a filesystem of type %s", type);
    EACH(option, options) {
        const char *equals = strchr(*option, '=');
        const char *key = equals ? arena_copy(*option, (size_t)(equals - *option)) : *option;
        if (configure(context, key, equals ? equals + 1 : NULL) < 0)
            return fail_errno("%s option %s", type, *option);
    }
    int tree = syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0
                   ? -1
                   : (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, flags);
    return tree < 0 ? fail_errno("make a filesystem of type %s", type) : tree;
}

int mount_attach(int tree, int target)
{
    unsigned flags = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH;
    return syscall(SYS_move_mount, tree, "", target, "", flags) < 0 ? fail_errno("attach") : 0;
}

int mount_map_ids(int tree, int user_namespace, bool recursive)
{
    struct mount_attr mapped = {.attr_set = MOUNT_ATTR_IDMAP,
                                .userns_fd = (unsigned)user_namespace};
    return set_attributes(tree, recursive, mapped) < 0 ? fail_errno("map the ids") : 0;
}

static bool may_stay_unmapped(const struct mount *mount, const struct mount_source *source)
{
    return !source->must_map && mount->idmap_optional && namespace_is_not_offered();
}

int mount_configure(int tree, const struct mount *mount, struct mount_source *source)
{
    if (mount_set_flags(tree, mount->tree_flags, true) < 0 ||
        mount_set_flags(tree, mount->flags, false) < 0)
        return -1;
    if (source->idmap < 0)
        return 0;
    bool recursive = source->must_map ? mount->recursive : mount->idmap_tree;
    if (mount_map_ids(tree, source->idmap, recursive) == 0)
        return 0;
    if (!may_stay_unmapped(mount, source))
        return -1;
    /* One mount below that cannot be mapped fails them all. */
    source->unmapped = !recursive || mount_map_ids(tree, source->idmap, false) < 0;
    return 0;
}

bool mount_needs_mapping(const struct spec *spec, const struct mount *mount)
{
    /* The host's programs and a Pod's shared memory hold no file that belongs to the workload. */
    return mount->idmap || (spec->own_uids.map.count && mount->kind == MOUNT_BIND &&
                            !mount->host_view && !text_equal(mount->destination, "/dev/shm"));
}

static int open_mapping(const struct spec *spec, const struct mount *mount,
                        struct mount_source *out)
{
    if (!mount_needs_mapping(spec, mount))
        return 0;
    out->must_map = spec->own_uids.map.count;
    if (out->must_map)
        out->idmap = namespace_for_own_uids(&spec->own_uids, mount->maps);
    else
        out->idmap = namespace_for_maps(mount->maps.uids.count ? &mount->maps : &spec->maps,
                                        spec->own_uids.owner);
    out->unmapped = out->idmap < 0;
    return out->unmapped && !may_stay_unmapped(mount, out) ? -1 : 0;
}

/* A mount is mapped only once, so this cannot be a copy of the sandbox's root, which may be. */
static int open_in_image(const struct spec *spec, const struct mount *mount)
{
    AUTO_CLOSE int root = open(spec->root.path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    mode_t mask = umask(0);
    int place = root < 0 ? -1 : image_make(root, mount->destination, S_IFDIR);
    umask(mask);
    return place < 0 ? fail_errno("make the mount point") : place;
}

static int open_judged(const struct mount *mount)
{
    struct stat file;
    AUTO_CLOSE int fd =
        open_resolved(AT_FDCWD, mount->source, O_PATH, 0, mount->inode ? RESOLVE_NO_SYMLINKS : 0);
    if (fd < 0 || (mount->inode && fstat(fd, &file) < 0))
        return fail_errno("open %s", mount->source);
    if (mount->inode && (file.st_dev != mount->device || file.st_ino != mount->inode))
        return fail("%s was replaced after it was checked", mount->source);
    return take_fd(&fd);
}

int mount_open_source(const struct spec *spec, const struct mount *mount, struct mount_source *out)
{
    *out = NO_MOUNT_SOURCE;
    if (open_mapping(spec, mount, out) < 0)
        return -1;
    bool in_image = mount->kind == MOUNT_SELF && out->idmap >= 0;
    if (mount->kind != MOUNT_BIND && !in_image)
        return 0;

    AUTO_CLOSE int source = in_image ? open_in_image(spec, mount) : open_judged(mount);
    if (source < 0 && in_image && mount->optional && (errno == EROFS || errno == EACCES))
        return 0; /* init will fail likewise, and leave it out */
    if (source < 0 || (out->tree = mount_clone(source, "", mount->recursive)) < 0)
        return -1;
    /* A copy starts as a peer of the original, so what is mounted in it would appear on the host.
     */
    bool propagates = mount->propagation & (MS_SHARED | MS_SLAVE);
    if (mount_set_propagation(out->tree, propagates ? mount->propagation : MS_PRIVATE | MS_REC) < 0)
        return -1;
    return mount_configure(out->tree, mount, out);
}
