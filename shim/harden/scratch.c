/* The places that stay writable in a read-only root: /tmp, /var/tmp, the home and the cwd. */
#include <linux/mount.h>
#include <string.h>

#include "base/path.h"
#include "base/units.h"
#include "harden/steps.h"

#define SANDBOX_HOME "/home/sandbox"

static bool is_system_folder(const char *path)
{
    static const char *const with_contents[] = {
        "/bin",           "/boot",           "/dev",         "/etc",           "/lib",
        "/lib32",         "/lib64",          "/libx32",      "/proc",          "/sbin",
        "/sys",           "/usr/bin",        "/usr/include", "/usr/lib",       "/usr/lib32",
        "/usr/lib64",     "/usr/libexec",    "/usr/sbin",    "/usr/local/bin", "/usr/local/include",
        "/usr/local/lib", "/usr/local/sbin", NULL,
    };
    return path_within_any(path, with_contents) ||
           TEXT_IS_ONE_OF(path, "/", "/usr", "/usr/local", "/usr/share", "/usr/local/share", "/var",
                          "/var/lib", "/run");
}

static struct file_facts look(const struct hardened *plan, const char *path)
{
    return plan->request.host->look_in_image(plan->spec.root.path, path);
}

static bool can_be_home(const struct hardened *plan, const char *path)
{
    if (!path || path[0] != '/' || strpbrk(path, ":\n") || text_equal(path, "/nonexistent"))
        return false;
    struct file_facts home = look(plan, path);
    if (mount_covering(plan, real_destination(plan, path_clean(path))))
        return true;
    if (is_system_folder(home.path) || text_equal(home.path, "/root"))
        return false;
    /* Off the own layer a home is a tmpfs, which must not hide what the image keeps there. */
    return !home.exists || text_equal(home.path, "/tmp") ||
           (S_ISDIR(home.mode) && (plan->own_layer || plan->request.host->is_empty_in_image(
                                                          plan->spec.root.path, home.path)));
}

static const char *choose_home(const struct hardened *plan)
{
    const struct process *process = &plan->main.process;
    const char *home = env_get(process->env, "HOME");
    if (!home)
        home = plan->root_replaced ? "/root" : image_home(plan, process->user.uid);
    if (can_be_home(plan, home))
        return home;
    return !mount_covering(plan, "/home") && can_be_home(plan, SANDBOX_HOME) ? SANDBOX_HOME
                                                                             : "/tmp";
}

enum place_kind {
    TEMPORARY,
    HOME,
    WORKING,
};

static struct mount in_memory(const struct hardened *plan, const char *path, enum place_kind kind)
{
    const struct user *user = &plan->main.process.user;
    uint64_t disk = plan->main.limits[LIMIT_DISK];
    strings options = kind == TEMPORARY ? STRINGS("mode=1777")
                                        : STRINGS("mode=755", arena_format("uid=%u", user->uid),
                                                  arena_format("gid=%u", user->gid));
    if (disk != UNLIMITED)
        strings_add(&options, arena_format("size=%s", format_count(disk)));
    return tmpfs_mount(path, options);
}

static struct mount on_root(struct hardened *plan, const struct file_facts *place)
{
    struct mount mount = {.kind = MOUNT_SELF, .destination = place->path};
    mount.flags.set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
    strings_add(&plan->disk_places, place->path);
    if (!plan->own_layer)
        lend_owner(plan, &mount, place);
    return mount;
}

static void allow_exec(struct hardened *plan, struct mount *mount)
{
    /* Docker makes every tmpfs noexec unless told otherwise, which breaks compilers and the JVM. */
    if (mount->kind != MOUNT_FILESYSTEM || !(mount->flags.set & MOUNT_ATTR_NOEXEC) ||
        !plan->request.policy->mounts.scratch_exec)
        return;
    mount->flags.set &= ~(uint64_t)MOUNT_ATTR_NOEXEC;
    CHANGE(plan, arena_format("mounts[%s]", mount->destination), "noexec", "exec",
           "scratch places are executable; see mounts.scratch_exec");
}

static void add_place(struct hardened *plan, mount_list *added, const char *path,
                      enum place_kind kind)
{
    struct file_facts place = look(plan, path);
    struct mount *given = mount_covering(plan, real_destination(plan, path_clean(path)));
    if (given) {
        allow_exec(plan, given);
        return;
    }
    bool asked_writable = !plan->request.spec->root.readonly;
    if (is_system_folder(place.path) || (place.exists && !S_ISDIR(place.mode)) ||
        (kind == WORKING && !asked_writable))
        return;
    if (plan->own_layer && !strings_contain(plan->claims, place.path))
        strings_add(&plan->claims, place.path);
    /* One mount serves all that lies in it, so renames between the two still work. */
    EACH(earlier, *added)
        if (path_within(place.path, earlier->destination) &&
            (plan->own_layer || kind == WORKING || text_equal(place.path, earlier->destination)))
            return;

    bool stays = asked_writable &&
                 (plan->own_layer || kind == WORKING || (kind == TEMPORARY && place.exists));
    struct mount mount = stays ? on_root(plan, &place) : in_memory(plan, place.path, kind);
    mount.flags.set |= plan->request.policy->mounts.scratch_exec ? 0 : MOUNT_ATTR_NOEXEC;
    mount.optional = true;
    *LIST_ADD(added) = mount;
    CHANGE(plan, arena_format("mounts[%s]", place.path), "part of the root",
           stays ? "writable" : "tmpfs", "a scratch place");
}

int add_scratch(struct hardened *plan)
{
    plan->home = choose_home(plan);
    const char *cwd = plan->main.process.cwd ? plan->main.process.cwd : "/";
    bool cwd_first = path_within(plan->home, cwd) && !text_equal(plan->home, cwd);

    mount_list mounts = {0};
    add_place(plan, &mounts, "/tmp", TEMPORARY);
    add_place(plan, &mounts, "/var/tmp", TEMPORARY);
    add_place(plan, &mounts, cwd_first ? cwd : plan->home, cwd_first ? WORKING : HOME);
    add_place(plan, &mounts, cwd_first ? plan->home : cwd, cwd_first ? HOME : WORKING);
    /* The caller's mounts may lie inside scratch places, so they come after. */
    EACH(mount, plan->spec.mounts)
        *LIST_ADD(&mounts) = *mount;
    plan->spec.mounts = mounts;
    return 0;
}
