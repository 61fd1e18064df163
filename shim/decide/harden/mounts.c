/* The root and the caller's mounts. */
#include <linux/mount.h>
#include <string.h>

#include "base/path.h"
#include "base/units.h"
#include "decide/harden/steps.h"

/* kernel_views.c mounts these afresh, whatever was asked. */
static const char *const kernel_places[] = {
    "/proc", "/dev", "/dev/pts", "/dev/mqueue", "/sys", "/sys/fs/cgroup", NULL,
};

bool mount_is_readonly(const struct mount *mount)
{
    return (mount->flags.set | mount->tree_flags.set) & MOUNT_ATTR_RDONLY;
}

struct mount *mount_covering(const struct plan *plan, const char *path)
{
    struct mount *last = NULL;
    EACH(mount, plan->spec.mounts)
        if (path_within(path, mount->destination))
            last = mount;
    return last;
}

struct mount tmpfs_mount(const char *destination, strings options)
{
    return (struct mount){.destination = destination,
                          .type = "tmpfs",
                          .source = "tmpfs",
                          .flags = {MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV, 0},
                          .options = options};
}

int harden_root(struct plan *plan)
{
    struct spec *spec = &plan->spec;
    if (spec->root.path) {
        struct file_facts root;
        if (plan->request.host->look(spec->root.path, &root) < 0)
            return fail_within("the root filesystem");
        if (judge_rootfs(plan, &root) < 0)
            return -1;
        spec->root.path = root.path;
        if (!spec->root.readonly)
            plan->own_layer = plan->request.host->own_layer(&root);
    }
    if (!spec->root.readonly)
        CHANGE(plan, "root.readonly", "false", "true", "a read-only root");
    if (spec->root_propagation & ~(uint64_t)(MS_PRIVATE | MS_REC))
        CHANGE(plan, "linux.rootfsPropagation", "shared or slave", "rprivate",
               "the host's later mounts stay out");
    spec->root.readonly = true;
    spec->root_propagation = MS_PRIVATE | MS_REC;
    return 0;
}

static void restrict_flags(struct plan *plan, struct mount *mount)
{
    uint64_t forced = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
    bool private = !(mount->propagation & ~(uint64_t)(MS_PRIVATE | MS_REC));
    if (((mount->flags.set | mount->tree_flags.set) & forced) != forced || !private)
        CHANGE_MOUNT(plan, mount->destination, private ? "suid or dev" : "propagating",
                     "nosuid,nodev,rprivate", "no privilege comes from a data mount");
    forced |= mount_is_readonly(mount) ? MOUNT_ATTR_RDONLY : 0;
    mount->flags = (struct mount_flags){mount->flags.set | forced, mount->flags.clear & ~forced};
    /* Nor may a mount be laxer than the host made it. */
    mount->flags.clear &= MOUNT_ATTR__ATIME;
    mount->tree_flags = (struct mount_flags){mount->tree_flags.set | forced,
                                             mount->tree_flags.clear & MOUNT_ATTR__ATIME};
    mount->propagation = 0; /* it is private already, like all that the root holds */
}

static int keep_tmpfs(struct plan *plan, struct mount mount)
{
    strings options = {0};
    strings dropped = {0};
    uint64_t disk = plan->main.limits[LIMIT_DISK];
    if (disk != UNLIMITED)
        strings_add(&options, arena_format("size=%s", format_count(disk)));
    if (plan->root_replaced) {
        const struct user *user = &plan->main.process.user;
        strings_extend(&options, STRINGS(arena_format("uid=%u", user->uid),
                                         arena_format("gid=%u", user->gid)));
    }
    /* The caller's come later, and so win. Its memory limit bounds any size that it asks for. */
    EACH(option, mount.options) {
        if (TEXT_IS_ONE_OF(env_name(*option), "size", "mode", "uid", "gid", "nr_inodes"))
            strings_add(&options, *option);
        else
            strings_add(&dropped, *option);
    }
    if (dropped.count)
        CHANGE_MOUNT(plan, mount.destination, strings_join(dropped, ","), "left out",
                     "not a plain tmpfs option");
    mount.options = options;
    restrict_flags(plan, &mount);
    *LIST_ADD(&plan->spec.mounts) = mount;
    return 0;
}

static void guard_share(struct plan *plan, struct mount_index *kept, const struct mount *mount,
                        const struct source *source)
{
    EACH(socket, source->contents.sockets) {
        const char *path = path_from(mount->destination, *socket);
        strings_add(&plan->spec.masked_paths, path);
        CHANGE_MOUNT(plan, path, "a socket", "masked", "it would be a way out");
    }
    if (mount_is_readonly(mount) || source->kind == SOURCE_ENGINE)
        return;
    strings_add(&plan->disk_places, mount->destination);
    if (!S_ISDIR(source->file.mode))
        return;
    if (source->kind != SOURCE_POD && source->kind != SOURCE_VOLUME) {
        *LIST_ADD(&plan->swept) =
            (struct shared_folder){mount->source, mount->destination, mount->device, mount->inode,
                                   source->contents.notable};
        strings_extend(&plan->repositories, source->contents.repositories);
        pin_protected(plan, kept, mount);
    }
    pin_privileged(plan, kept, mount, source->contents.privileged);
}

static const char *source_named(const struct plan *plan, const struct mount *mount,
                                const char *ending)
{
    struct file_facts file;
    bool found = plan->request.host->look(mount->source, &file) == 0;
    return found && text_ends_with(file.path, ending) ? file.path : NULL;
}

/* identity.c writes these afresh. The proxy has use for the engine's own. */
static bool is_replaced(struct plan *plan, const struct mount *mount)
{
    if (text_equal(mount->destination, "/etc/resolv.conf"))
        plan->egress.resolv_conf =
            plan->egress.wanted ? source_named(plan, mount, "resolv.conf") : NULL;
    else if (text_equal(mount->destination, "/etc/hosts"))
        plan->egress.hosts = source_named(plan, mount, "hosts");
    else
        return text_equal(mount->destination, "/etc/hostname") && plan->spec.hostname;
    return true;
}

static bool is_pods_memory(const struct plan *plan, const struct mount *mount)
{
    return plan->caller.pod_id && !path_within(mount->source, "/dev");
}

static int keep_bind(struct plan *plan, struct mount_index *kept, struct mount mount)
{
    if (holds_identity_token(plan, &mount)) {
        CHANGE_MOUNT(plan, mount.destination, "a service-account token", "left out",
                     "no credentials for the cluster");
        return 0;
    }
    if (is_replaced(plan, &mount))
        return 0;

    struct source source = {.kind = SOURCE_HOST};
    bool shared_memory = text_equal(mount.destination, "/dev/shm");
    if ((!shared_memory || is_pods_memory(plan, &mount)) && judge_source(plan, &mount, &source) < 0)
        return -1;
    if (shared_memory && source.kind != SOURCE_ENGINE && source.kind != SOURCE_POD) {
        CHANGE_MOUNT(plan, mount.destination, mount.source, "private",
                     "shared memory stays within the Pod");
        return 0;
    }

    /* The engine and the proxy read the engine's files, and no meter watches them. */
    bool engines = source.kind == SOURCE_ENGINE && !shared_memory;
    if (engines || text_equal(mount.destination, "/etc/hostname"))
        freeze_mount(plan, &mount, "a read-only root");

    mount.source = source.file.path;
    mount.device = source.file.device;
    mount.inode = source.file.inode;
    mount.options = (strings){0};
    freeze_if_guarded(plan, &mount, &source);
    restrict_flags(plan, &mount);
    if (source.kind != SOURCE_ENGINE)
        lend_owner(plan, &mount, &source.file);
    *LIST_ADD(&plan->spec.mounts) = mount;
    guard_share(plan, kept, &mount, &source);
    hide_key_folders(plan, kept, &mount, source.hidden);
    return 0;
}

static bool replaces_a_device(const char *destination)
{
    device_list devices = default_devices();
    EACH(device, devices)
        if (text_equal(destination, device->path))
            return true;
    return path_within(destination, "/dev/pts") ||
           TEXT_IS_ONE_OF(destination, "/dev/ptmx", "/dev/console", "/dev/fd", "/dev/stdin",
                          "/dev/stdout", "/dev/stderr") ||
           path_within(destination, VERIFIED_CODE_FOLDER);
}

static int keep_mount(struct plan *plan, struct mount_index *kept, const struct mount *mount)
{
    const char *place = mount->destination;
    bool bind = mount->kind == MOUNT_BIND;
    if (text_among(place, kernel_places)) {
        if (bind || (!mount_is_readonly(mount) && path_within(place, "/sys")))
            CHANGE_MOUNT(plan, mount->destination, bind ? mount->source : "writable",
                         bind ? "private" : "read-only", "the kernel's own views are fixed");
        return 0;
    }
    if (text_equal(place, "/") || path_within(place, "/proc") || path_within(place, "/sys") ||
        replaces_a_device(place))
        return fail("refused: the mount on %s would cover part of the sandbox itself", place);
    if (mount->host_view) {
        *LIST_ADD(&plan->spec.mounts) = *mount;
        return 0;
    }
    if (bind)
        return keep_bind(plan, kept, *mount);
    if (mount->kind == MOUNT_FILESYSTEM && text_equal(mount->type, "tmpfs"))
        return keep_tmpfs(plan, *mount);
    return fail("refused: the mount on %s is of type %s; only bind and tmpfs mounts are allowed",
                place, mount->type);
}

static const char *follow_links(const struct plan *plan, struct mount_index *kept, const char *path)
{
    const struct host *host = plan->request.host;
    if (path_within_any(path, kernel_places) ||
        text_equal(path, host->look_in_image(plan->spec.root.path, path).path))
        return path;
    /* Step by step, as the image has no say in what lies under another mount. */
    const char *done = "/";
    const char *rest = path_clean(path);
    for (bool in_image = true; in_image && *rest;) {
        size_t size = strcspn(++rest, "/");
        done = path_from(done, arena_copy(rest, size));
        rest += size;
        if (mount_index_covering(kept, done))
            break;
        struct file_facts step = host->look_in_image(plan->spec.root.path, done);
        done = step.path;
        in_image = step.exists && !path_within_any(done, kernel_places) &&
                   !mount_index_covering(kept, done);
    }
    return path_clean(arena_format("%s%s", done, rest));
}

const char *real_destination(const struct plan *plan, const char *path)
{
    return follow_links(plan, &(struct mount_index){.mounts = &plan->spec.mounts}, path);
}

int harden_mounts(struct plan *plan)
{
    plan->spec.mounts = (mount_list){0};
    plan->spec.masked_paths = (strings){0}; /* kernel_views.c adds the caller's back */
    plan->spec.destinations_resolved = true;
    struct mount_index kept = {.mounts = &plan->spec.mounts};
    EACH(asked, plan->request.spec->mounts) {
        struct mount mount = *asked;
        if (!mount.host_view &&
            !TEXT_IS_ONE_OF(mount.destination, "/etc/hosts", "/etc/resolv.conf"))
            mount.destination = follow_links(plan, &kept, mount.destination);
        if (keep_mount(plan, &kept, &mount) < 0)
            return -1;
    }
    pin_git(plan, &kept);
    return 0;
}
