/*
 * Files in a writable share that the workload must not change. Each is pinned: it gets a read-only
 * mount of its own, and a mount point can be neither renamed nor removed.
 */
#include <linux/mount.h>
#include <string.h>

#include "base/path.h"
#include "decide/harden/steps.h"

enum {
    /* Further ones are only checked after the run, or a workload could lock itself out. */
    MAX_GIT_PINS = 2000,
    /* Each folder on a pin's way takes a mount too, which copies all the mounts below it. */
    MAX_GIT_MOUNTS = 3000,
    MAX_PINNED_STEPS = 16,
};

static bool is_same_share(const struct mount *mount, const struct mount *share)
{
    return mount->kind == MOUNT_BIND && text_equal(mount->source, share->source) &&
           text_equal(mount->destination, share->destination);
}

/* The folders on the way become mount points too, but for those in the first `unpinned` bytes of
 * the path. Returns the part of the path that was missing, or NULL. */
static const char *pin_path(struct plan *plan, struct mount_index *kept, const struct mount *share,
                            const char *path, size_t unpinned, const char *why)
{
    strings steps = strings_split(path, "/");
    const char *inner = "";
    EACH(step, steps) {
        inner = arena_format("%s/%s", inner, *step);
        struct mount pin = {.kind = MOUNT_SELF, .recursive = true, .on_link = true};
        pin.destination = arena_format("%s%s", share->destination, inner);
        const struct mount *above = mount_index_covering(kept, pin.destination);
        /* Either it is pinned already, or the sandbox sees another mount there. */
        if (mount_is_readonly(above) || (above->kind != MOUNT_SELF && !is_same_share(above, share)))
            break;
        mode_t type = plan->request.host->entry_type(arena_format("%s%s", share->source, inner));
        if (!type)
            return inner + 1;
        /* A .git that is a file or a link says where the real one is, so it is frozen whole. */
        bool last = !step[1] || !S_ISDIR(type);
        pin.tree_flags.set = last ? MOUNT_ATTR_RDONLY : 0;
        if (last ||
            (strlen(inner + 1) > unpinned && !text_equal(above->destination, pin.destination)))
            *LIST_ADD(&plan->spec.mounts) = pin;
        if (last) {
            CHANGE_MOUNT(plan, pin.destination, "writable", "read-only", why);
            break;
        }
    }
    return NULL;
}

void freeze_mount(struct plan *plan, struct mount *mount, const char *why)
{
    if (!mount_is_readonly(mount))
        CHANGE_MOUNT(plan, mount->destination, "writable", "read-only", why);
    mount->flags.set |= MOUNT_ATTR_RDONLY;
    mount->tree_flags.set |= MOUNT_ATTR_RDONLY;
}

#define PROTECTED "named in mounts.protect"
/* The kernel takes the bit away on a write, but not on one through mmap. */
#define PRIVILEGED "it runs with privileges, and could be rewritten without losing them"
#define GITS "the host's git takes settings or programs from it"

void freeze_if_guarded(struct plan *plan, struct mount *mount, const struct source *source)
{
    EACH(path, plan->request.policy->mounts.protect)
        if (strchr(*path, '/') &&
            strstr(arena_format("%s/", mount->source), arena_format("/%s/", *path)))
            freeze_mount(plan, mount, PROTECTED);
    if (source->file.is_privileged)
        freeze_mount(plan, mount, PRIVILEGED);
}

void pin_protected(struct plan *plan, struct mount_index *kept, const struct mount *share)
{
    const char *absent = NULL; /* the paths tend to share a folder, and most shares lack it */
    EACH(path, plan->request.policy->mounts.protect) {
        if (!absent || !path_within(*path, absent))
            absent = pin_path(plan, kept, share, *path, 0, PROTECTED);
        /* The share may itself be the first steps of the path, such as .git. */
        for (const char *rest = *path; (rest = strchr(rest + 1, '/'));)
            if (text_ends_with(share->source, arena_format("/%.*s", (int)(rest - *path), *path)))
                pin_path(plan, kept, share, rest + 1, 0, PROTECTED);
    }
}

void pin_privileged(struct plan *plan, struct mount_index *kept, const struct mount *share,
                    strings paths)
{
    EACH(path, paths)
        pin_path(plan, kept, share, *path, strlen(*path), PRIVILEGED);
}

/* The repository itself can still be moved, and its pins then go along. */
static size_t unpinned_part(const struct mount *share, const struct git_path *file)
{
    const char *dot_git = strstr(arena_format("%s/", file->path), "/.git/");
    size_t top = file->top && path_within(file->path, file->top) ? strlen(file->top) : 0;
    size_t outer = dot_git ? strlen(file->path) + 1 - strlen(dot_git) : top;
    size_t part = outer < top ? outer : top;
    return part > strlen(share->source) ? part - strlen(share->source) - 1 : 0;
}

static bool pin_input(struct plan *plan, struct mount_index *kept, const struct mount *share,
                      const struct git_path *file)
{
    const char *path = file->path + strlen(share->source) + 1;
    size_t unpinned = unpinned_part(share, file);
    if (strings_split(path + unpinned, "/").count > MAX_PINNED_STEPS)
        return false;
    pin_path(plan, kept, share, path, unpinned, GITS);
    return true;
}

void pin_git(struct plan *plan, struct mount_index *kept)
{
    strings sources = {0};
    LIST(size_t) shares = {0};
    plan->guards_git = strings_contain(plan->request.policy->mounts.protect, ".git/config");
    EACH(mount, plan->spec.mounts) {
        if (plan->guards_git && mount->kind == MOUNT_BIND && !mount_is_readonly(mount) &&
            mount_index_covering(kept, mount->destination) == mount) {
            strings_add(&sources, mount->source);
            *LIST_ADD(&shares) = (size_t)(mount - plan->spec.mounts.items);
        }
    }
    if (!shares.count)
        return;
    git_paths files = plan->request.host->git_inputs(sources, plan->repositories, MAX_GIT_PINS);
    size_t most = plan->spec.mounts.count + MAX_GIT_MOUNTS;
    EACH(file, files) {
        bool pinned = true;
        EACH(index, shares) {
            struct mount share = plan->spec.mounts.items[*index];
            if (path_within(share.source, file->path))
                freeze_mount(plan, &plan->spec.mounts.items[*index], GITS);
            else if (path_within(file->path, share.source))
                pinned &= plan->spec.mounts.count < most && pin_input(plan, kept, &share, file);
        }
        if (pinned)
            strings_add(&plan->git_pins, file->path);
    }
}
