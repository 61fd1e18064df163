#include "decide/harden/writes.h"

#include <string.h>

#include "base/path.h"
#include "decide/harden/steps.h"

enum {
    PLACES_IN_LINE = 8
};

/* Unlike mount_covering, this knows that a folder's mount on itself keeps the mounts below it. */
static const struct mount *mount_seen_at(const struct plan *plan, const char *path)
{
    const struct mount *seen = NULL;
    EACH(mount, plan->spec.mounts) {
        bool keeps = seen && mount->kind == MOUNT_SELF && mount->recursive &&
                     strlen(seen->destination) > strlen(mount->destination);
        if (path_within(path, mount->destination) && !keeps)
            seen = mount;
    }
    return seen;
}

/* Whether the mount is one that hardening put inside a folder of the caller's. */
static bool is_guard(const struct plan *plan, const struct mount *mount)
{
    for (const struct mount *share = plan->spec.mounts.items; share < mount; share++)
        if (share->kind == MOUNT_BIND && !share->host_view && mount->kind != MOUNT_BIND &&
            path_within(mount->destination, share->destination))
            return true;
    return false;
}

/* The caller's come last among the mounts and matter most, so the list is made backwards. */
static const char *writable_places(const struct plan *plan)
{
    strings places = {0};
    for (size_t i = plan->spec.mounts.count; i-- && places.count < PLACES_IN_LINE;) {
        const struct mount *mount = &plan->spec.mounts.items[i];
        const char *place = mount->destination;
        if (!mount_is_readonly(mount) && mount->kind != MOUNT_SYMLINK &&
            mount->kind != MOUNT_TEXT && !path_within(place, "/dev") &&
            !path_within(place, "/proc") && !is_guard(plan, mount) &&
            mount_seen_at(plan, place) == mount)
            strings_add(&places, place);
    }
    if (!plan->spec.root.readonly)
        strings_add(&places, "new folders in /");
    return places.count ? strings_join(places, ", ") : "nowhere";
}

static const char *resolve(const struct plan *plan, const char *path)
{
    path = real_destination(plan, path_clean(path));
    const struct mount *link = mount_seen_at(plan, path);
    if (!link || link->kind != MOUNT_SYMLINK)
        return path;
    return path_clean(arena_format("%s%s", path_from(path_parent(link->destination), link->source),
                                   path + strlen(link->destination)));
}

static bool is_read_only(const struct plan *plan, const char *path)
{
    const struct mount *mount = mount_seen_at(plan, path);
    return mount ? mount->kind == MOUNT_TEXT || mount_is_readonly(mount) : plan->spec.root.readonly;
}

/* Git names its files relative to a folder that we do not know, so the end of a path will do. */
static const struct mount *guard_on(const struct plan *plan, const char *path)
{
    const struct mount *above = *path == '/' ? mount_seen_at(plan, resolve(plan, path)) : NULL;
    if (*path == '/')
        return above && is_read_only(plan, above->destination) && is_guard(plan, above) ? above
                                                                                        : NULL;
    const char *end = path_clean(path);
    for (; strlen(end) > 1; end = path_parent(end))
        EACH(mount, plan->spec.mounts)
            if (text_ends_with(mount->destination, end) && is_read_only(plan, mount->destination) &&
                is_guard(plan, mount))
                return mount;
    return NULL;
}

static bool explain_guard(const struct plan *plan, const struct complaint *complaint,
                          struct failed_write *out)
{
    EACH(path, complaint->paths) {
        const struct mount *guard = guard_on(plan, *path);
        bool hidden = guard && guard->kind == MOUNT_FILESYSTEM;
        if (!guard || (complaint->error == WRITE_FORBIDDEN && !hidden))
            continue;
        out->place = guard->destination;
        out->explanation =
            hidden
                ? arena_format("%s is hidden, as it may hold keys", out->place)
                : arena_format("%s is protected and cannot be changed, because the host could run "
                               "what it says; see mounts.protect in the policy",
                               out->place);
        return true;
    }
    return false;
}

/* The entry of mounts.scratch for a write to `path`, which lies in the image's folder `folder`. */
static const char *scratch_for(const struct plan *plan, const char *path, const char *folder,
                               bool about_folder)
{
    if (!is_system_folder(folder))
        return folder;
    if (text_equal(path, folder))
        return NULL;
    const char *rest = path + strlen(folder);
    const char *below = arena_copy(path, strlen(folder) + 1 + strcspn(rest + 1, "/"));
    if (text_equal(folder, "/") && plan->own_layer && !plan->request.policy->delegate.path)
        return "/";
    return (about_folder || !text_equal(below, path)) && !is_system_folder(below) ? below : NULL;
}

static void explain_read_only(const struct plan *plan, const char *path, bool about_folder,
                              struct failed_write *out)
{
    const struct mount *mount = mount_seen_at(plan, path);
    if (mount && mount->kind != MOUNT_SELF) {
        out->place = mount->destination;
        out->explanation = arena_format("%s is mounted read-only", out->place);
        return;
    }
    const char *folder = path;
    while (strlen(folder) > 1 &&
           !S_ISDIR(plan->request.host->look_in_image(plan->spec.root.path, folder).mode))
        folder = path_parent(folder);
    out->place = folder;
    out->explanation = arena_format("%s is read-only", folder);
    /* The policy cannot undo a caller's own --read-only. `sandbox` has no caller to ask for it. */
    if (!plan->request.spec->root.readonly || plan->caller.engine == ENGINE_SANDBOX)
        out->scratch =
            scratch_for(plan, text_equal(path, "/") ? "/name" : path, folder, about_folder);
    if (out->scratch && strings_contain(plan->request.policy->mounts.scratch, out->scratch))
        out->scratch = NULL;
}

/* The last absolute path of the complaint that is read-only: a copy or a move names its target
 * last. With no absolute path, the working directory is all that we know. */
static const char *read_only_path(const struct plan *plan, const struct launch_process *run,
                                  const struct complaint *complaint, bool *names_one)
{
    const char *found = NULL;
    EACH(path, complaint->paths) {
        *names_one |= **path == '/';
        if (**path == '/' && is_read_only(plan, resolve(plan, *path)))
            found = resolve(plan, *path);
    }
    const char *cwd = resolve(plan, run->process.cwd ? run->process.cwd : "/");
    return *names_one || complaint->error != WRITE_READ_ONLY || !is_read_only(plan, cwd) ? found
                                                                                         : cwd;
}

static bool explain(const struct plan *plan, const struct launch_process *run,
                    const struct complaint *complaint, struct failed_write *out)
{
    if (complaint->error == WRITE_ACROSS_MOUNTS) {
        out->explanation = arena_format(
            "a file cannot be renamed or linked from one writable place to another (%s); copy it, "
            "or set TMPDIR to a folder beside its target",
            writable_places(plan));
        return true;
    }
    if (explain_guard(plan, complaint, out))
        return true;
    bool names_one = false;
    const char *path = read_only_path(plan, run, complaint, &names_one);
    /* The kernel may find that the user is not root before it finds that the place is read-only. */
    bool forbidden = complaint->error == WRITE_FORBIDDEN && plan->root_replaced;
    if (path && (complaint->error == WRITE_READ_ONLY || forbidden))
        explain_read_only(plan, path, complaint->about_folder, out);
    else if (complaint->error == WRITE_READ_ONLY && !names_one)
        out->explanation = "the root filesystem is read-only";
    else
        return false;
    out->explanation = arena_format(
        "%s%s; the sandbox can write to %s%s", forbidden ? "the workload is not root, and " : "",
        out->explanation, writable_places(plan),
        out->scratch ? arena_format("; to allow more, add \"%s\" to the policy's mounts.scratch",
                                    out->scratch)
                     : "");
    return true;
}

struct failed_write explain_failed_write(const struct plan *plan, const struct launch_process *run,
                                         complaint_list complaints)
{
    struct failed_write found = {0};
    /* Node repeats the error on a line of its own, so complaints that name a path go first. */
    for (int bare = 0; bare <= 1; bare++)
        EACH(complaint, complaints)
            if (!found.error && (complaint->paths.count == 0) == bare &&
                explain(plan, run, complaint, &found))
                found.error = write_error_names[complaint->error];
    return found;
}
