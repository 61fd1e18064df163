/*
 * The places that stay writable in a read-only root: /tmp, /var/tmp, the home, the working
 * directory and those that mounts.scratch names.
 */
#include <linux/mount.h>
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/units.h"
#include "decide/harden/steps.h"

#define SANDBOX_HOME "/home/sandbox"

bool is_system_folder(const char *path)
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
                          "/var/lib");
}

static struct file_facts look(const struct plan *plan, const char *path)
{
    return plan->request.host->look_in_image(plan->spec.root.path, path);
}

static bool is_empty(const struct plan *plan, const struct file_facts *place)
{
    return !place->exists ||
           plan->request.host->is_empty_in_image(plan->spec.root.path, place->path);
}

static bool asked_writable(const struct plan *plan)
{
    return !plan->request.spec->root.readonly;
}

static bool can_be_home(const struct plan *plan, const char *path)
{
    if (!path || path[0] != '/' || strpbrk(path, ":\n") || text_equal(path, "/nonexistent"))
        return false;
    struct file_facts home = look(plan, path);
    if (mount_covering(plan, real_destination(plan, path_clean(path))))
        return true;
    if (is_system_folder(home.path) || (home.exists && !S_ISDIR(home.mode)) ||
        (text_equal(home.path, "/root") && !(plan->root_replaced && home.exists)))
        return false;
    /* Otherwise it would be a tmpfs, which must not hide what the image keeps there. */
    return plan->own_layer || (plan->root_replaced && asked_writable(plan)) ||
           text_equal(home.path, "/tmp") || is_empty(plan, &home);
}

static const char *asked_home(const struct plan *plan)
{
    const struct process *process = &plan->main.process;
    const char *home = env_get(process->env, "HOME");
    if (!home)
        home = image_home(plan, plan->root_replaced ? 0 : process->user.uid);
    return home || !plan->root_replaced ? home : "/root";
}

static const char *spare_home(const struct plan *plan)
{
    return !mount_covering(plan, "/home") && can_be_home(plan, SANDBOX_HOME) ? SANDBOX_HOME
                                                                             : "/tmp";
}

enum place_kind {
    TEMPORARY,
    HOME,
    WORKING,
    LISTED, /* in mounts.scratch */
};

struct place {
    const char *asked;
    enum place_kind kind;
    struct file_facts file;
};
typedef LIST(struct place) place_list;

static struct mount in_memory(const struct plan *plan, const char *path, enum place_kind kind)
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

static struct mount on_root(struct plan *plan, const struct file_facts *place)
{
    struct mount mount = {.kind = MOUNT_SELF, .destination = place->path};
    mount.flags.set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
    strings_add(&plan->disk_places, place->path);
    if (plan->own_layer)
        show_as_owner(plan, &mount, place);
    else
        lend_owner(plan, &mount, place);
    return mount;
}

static void allow_exec(struct plan *plan, struct mount *mount)
{
    /* Docker makes every tmpfs noexec unless told otherwise, which breaks compilers and the JVM. */
    if (mount->kind != MOUNT_FILESYSTEM || !(mount->flags.set & MOUNT_ATTR_NOEXEC) ||
        !plan->request.policy->mounts.scratch_exec)
        return;
    mount->flags.set &= ~(uint64_t)MOUNT_ATTR_NOEXEC;
    CHANGE_MOUNT(plan, mount->destination, "noexec", "exec",
                 "scratch places are executable; see mounts.scratch_exec");
}

/* Whether its files are written to the root filesystem, as they would be with runc. */
static bool stays_on_root(const struct plan *plan, const struct place *place)
{
    if (!asked_writable(plan) || plan->own_layer || place->kind == WORKING)
        return asked_writable(plan);
    return place->kind == TEMPORARY ? place->file.exists : !is_empty(plan, &place->file);
}

static void add_place(struct plan *plan, mount_list *added, const struct place *place)
{
    const char *path = place->file.path;
    struct mount *given = mount_covering(plan, real_destination(plan, path_clean(place->asked)));
    if (given) {
        allow_exec(plan, given);
        return;
    }
    /* A caller that asks for a read-only image gets only what programs cannot do without. */
    bool dispensable = place->kind == WORKING || (place->kind == LISTED && plan->spec.root.path);
    if (is_system_folder(path) || (place->file.exists && !S_ISDIR(place->file.mode)) ||
        (dispensable && !asked_writable(plan)))
        return;
    if (plan->own_layer && !strings_contain(plan->claims, path))
        strings_add(&plan->claims, path);
    /* One mount serves all that lies in it, so renames between the two still work. */
    EACH(earlier, *added)
        if (path_within(path, earlier->destination) &&
            (plan->own_layer || place->kind == WORKING || text_equal(path, earlier->destination)))
            return;

    bool stays = stays_on_root(plan, place);
    struct mount mount = stays ? on_root(plan, &place->file) : in_memory(plan, path, place->kind);
    mount.flags.set |= plan->request.policy->mounts.scratch_exec ? 0 : MOUNT_ATTR_NOEXEC;
    mount.optional = true;
    *LIST_ADD(added) = mount;
    CHANGE_MOUNT(plan, path, "part of the root", stays ? "writable" : "tmpfs", "a scratch place");
}

/* Root's home cannot be written in a read-only image, but the tools in it can still be used. */
static void lend_roots_home(struct plan *plan, mount_list *added, const char *path)
{
    struct file_facts home = look(plan, path);
    struct mount mount = {.kind = MOUNT_SELF, .destination = home.path, .optional = true};
    mount.flags.set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
    if (S_ISDIR(home.mode) && !is_system_folder(home.path) && !mount_covering(plan, home.path) &&
        show_as_owner(plan, &mount, &home))
        *LIST_ADD(added) = mount;
}

static int outer_first(const void *left, const void *right)
{
    const struct place *a = left, *b = right;
    int order = strcmp(a->file.path, b->file.path);
    return order ? order : (int)a->kind - (int)b->kind;
}

static void want_place(const struct plan *plan, place_list *places, const char *path,
                       enum place_kind kind)
{
    *LIST_ADD(places) = (struct place){path, kind, look(plan, path)};
}

int add_scratch(struct plan *plan)
{
    mount_list mounts = {0};
    const char *home = asked_home(plan);
    plan->home = can_be_home(plan, home) ? home : spare_home(plan);
    if (plan->home != home && home && home[0] == '/')
        lend_roots_home(plan, &mounts, home);

    place_list places = {0};
    want_place(plan, &places, "/tmp", TEMPORARY);
    want_place(plan, &places, "/var/tmp", TEMPORARY);
    want_place(plan, &places, plan->home, HOME);
    want_place(plan, &places, plan->main.process.cwd ? plan->main.process.cwd : "/", WORKING);
    EACH(path, plan->request.policy->mounts.scratch)
        want_place(plan, &places, *path, LISTED);
    qsort(places.items, places.count, sizeof *places.items, outer_first);
    EACH(place, places)
        add_place(plan, &mounts, place);
    /* The caller's mounts may lie inside scratch places, so they come after. */
    EACH(mount, plan->spec.mounts)
        *LIST_ADD(&mounts) = *mount;
    plan->spec.mounts = mounts;
    return 0;
}

/* The root's own mount stays writable, and each name that the image has there becomes a read-only
 * mount. These come last and take along the mounts below them, which keep their own flags. */
int open_top(struct plan *plan)
{
    const struct policy *policy = plan->request.policy;
    if (!plan->own_layer || policy->delegate.path || !strings_contain(policy->mounts.scratch, "/"))
        return 0;
    top_entries entries = {0};
    if (plan->request.host->list_top(plan->spec.root.path, plan->own_layer, &entries) < 0)
        return -1;
    EACH(entry, entries) {
        if ((entry->is_new && !is_system_folder(entry->path)) ||
            mount_covering(plan, entry->path) ||
            TEXT_IS_ONE_OF(entry->path, "/proc", "/sys", "/dev"))
            continue;
        struct mount pin = {
            .kind = MOUNT_SELF, .destination = entry->path, .recursive = true, .on_link = true};
        pin.flags.set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
        *LIST_ADD(&plan->spec.mounts) = pin;
    }
    plan->spec.root.readonly = false;
    strings_add(&plan->claims, "/");
    strings_add(&plan->disk_places, "/");
    CHANGE(plan, "mounts[/]", "read-only", "open to new names", "named in mounts.scratch");
    return 0;
}
