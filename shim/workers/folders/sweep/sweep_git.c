/*
 * Keeps the host's git from running anything that the sandbox configured. Of git's inputs in the
 * shared folders, one stays as it is if it is harmless, was there at the start, or is the host's.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/fd.h"
#include "base/path.h"
#include "lib/git/inputs.h"
#include "workers/folders/inode.h"
#include "workers/folders/sweep/remedies.h"

enum {
    MAX_WORK = 1 << 30, /* some 25,000 plain repositories; further new ones are not even read */
    MAX_PASSES = 8,
};

struct git_guard {
    struct sweep *sweep;
    struct git_survey survey;
    bool remembering;
    bool rechecking; /* an earlier pass of this sweep has changed something */
    struct key_table pinned;
};

static const struct swept_folder *folder_holding(const struct git_guard *guard, const char *path)
{
    EACH(folder, guard->sweep->folders)
        if (path_within(path, folder->source))
            return folder;
    return NULL;
}

/* Where the sandbox could first have steered git on its way to the input, or NULL. */
static const char *first_shared_step(const struct git_guard *guard, const struct route *route)
{
    EACH(link, route->links)
        if (folder_holding(guard, *link))
            return *link;
    return folder_holding(guard, route->end) ? route->end : NULL;
}

static bool is_reached_directly(const struct git_guard *guard, const struct route *route)
{
    return text_equal(first_shared_step(guard, route), route->end);
}

static uint64_t key_of(uint64_t scope, const char *text)
{
    return table_key(scope, text, strlen(text));
}

/* A fact holds for one repository, which is the same if its path or its folder is. Elsewhere the
 * same command could run other files, or run when it otherwise would not. */
static bool recall(struct git_guard *guard, const char *repository, const char *fact, bool add)
{
    struct stat folder = {0};
    if (repository && stat(repository, &folder) < 0)
        return false;
    const uint64_t keys[] = {key_of(key_of(1, repository ? repository : ""), fact),
                             key_of(table_key_of_inode(&folder), fact)};
    bool known = false;
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        known |= (add ? table_add(&guard->sweep->before, keys[i])
                      : table_find(&guard->sweep->before, keys[i])) != NULL;
    return known;
}

/* At the start this notes the fact, unless another sandbox may have written it and not been swept.
 */
static bool was_so(struct git_guard *guard, const struct git_input *input, const char *fact)
{
    if (!guard->remembering)
        return recall(guard, input->repository, fact, false);
    if (changed_ns(&input->route.file) < guard->sweep->others_since_ns)
        recall(guard, input->repository, fact, true);
    return true;
}

static const char *about_file(const char *what, const char *path)
{
    struct statx file = {0};
    statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, STATX_INO | STATX_BTIME, &file);
    return arena_format("%s %u:%u %llu %" PRIu64, what, file.stx_dev_major, file.stx_dev_minor,
                        (unsigned long long)file.stx_ino, timestamp_ns(file.stx_btime));
}

static void remember_pin(struct git_guard *guard, const struct git_input *input)
{
    const struct route *route = &input->route;
    if (S_ISREG(route->file.st_mode) && route->file.st_nlink > 1)
        recall(guard, input->repository, about_file("has other names", route->end), true);
    if (table_find(&guard->pinned, key_of(0, route->end)))
        recall(guard, input->repository, about_file("pinned", route->end), true);
}

/* A read-only mount lasts until the host replaces the file that it is on. */
static bool is_still_pinned(struct git_guard *guard, const struct git_input *input)
{
    const char *path = input->route.end;
    return input->route.exists && input->route.file.st_nlink == 1 &&
           !recall(guard, input->repository, about_file("has other names", path), false) &&
           (recall(guard, input->repository, about_file("pinned", path), false) ||
            recall(guard, input->repository, about_file("pinned", path_parent(path)), false));
}

static bool lies_in_moved_folder(const struct git_guard *guard, const struct swept_folder *folder,
                                 const char *path)
{
    while (!text_equal(path = path_parent(path), folder->source)) {
        AUTO_CLOSE int dir = open(path, O_PATH | O_CLOEXEC);
        if (dir < 0 || claims_moved_by(&guard->sweep->claims, dir))
            return true;
    }
    return false;
}

static bool host_wrote(struct git_guard *guard, const struct git_input *input)
{
    const char *path = input->route.end;
    const struct swept_folder *folder = folder_holding(guard, path);
    if (!folder || !folder->watched || input->route.links.count || text_equal(path, folder->source))
        return false;
    AUTO_CLOSE int dir = open(path_parent(path), O_PATH | O_CLOEXEC);
    return claims_host_wrote(&guard->sweep->claims, dir, path_name(path)) &&
           !lies_in_moved_folder(guard, folder, path);
}

/* For a path in a shared folder. The caller closes its `dir`. */
static struct spot spot_at(const struct git_guard *guard, const char *path)
{
    const struct swept_folder *folder = folder_holding(guard, path);
    if (!folder)
        abort();
    const char *inner = path + strlen(folder->source);
    inner += *inner == '/';
    return (struct spot){folder, spot_open_parent(folder, inner), path_name(inner), inner};
}

static void refuse(struct git_guard *guard, const char *path, const char *what)
{
    struct spot spot = spot_at(guard, path);
    AUTO_CLOSE int dir = spot.dir;
    if (dir >= 0 || errno != ENOENT)
        remedy_refuse(guard->sweep, &spot, what);
}

static bool is_spent(const struct git_guard *guard)
{
    return !guard->remembering && git_work > MAX_WORK;
}

/* Whether it holds what git writes when it is given no special options. */
static bool is_plain_state(enum git_input_kind kind, const char *text)
{
    const char *line = arena_copy(text, strlen(text) - text_ends_with(text, "\n"));
    return kind == GIT_STRATEGY ? git_is_builtin_strategy(line)
                                : kind == GIT_APPLY_OPTIONS && TEXT_IS_ONE_OF(line, "", " '-q'");
}

/* For an input that is judged by all of its bytes or, if it cannot be read, by its last change. */
static void check_whole(struct git_guard *guard, const struct git_input *input, const char *what)
{
    AUTO_BUFFER struct buffer text = {0};
    const struct route *route = &input->route;
    bool suspect = route->links.count || changed_ns(&route->file) >= guard->sweep->started_ns;
    const char *content = route->exists && !(suspect && is_spent(guard)) && route_read(route, &text)
                              ? arena_text(digest_of(text.data, text.size).hex)
                              : arena_format("%s %" PRIu64, route->end, changed_ns(&route->file));
    const char *name = input->repository ? path_name(input->path) : input->path;
    if (text.size && strlen(text.data) == text.size && is_plain_state(input->kind, text.data))
        return;
    if (!was_so(guard, input, arena_format("file %s %s", content, name)))
        refuse(guard, first_shared_step(guard, route), what);
}

/* An engine's volumes and layers are the sandbox's to write, and no sweep covers them. Git takes
 * any file for a pointer here, whatever its name. */
static bool is_swept_remote(const struct git_guard *guard, const char *path)
{
    AUTO_BUFFER struct buffer text = {0};
    struct route remote = route_follow(path);
    if (!remote.exists)
        return !remote.lost;
    return folder_holding(guard, remote.end) &&
           !(route_read(&remote, &text) && text_after(text.data, "gitdir: "));
}

static bool is_harmless(const struct git_guard *guard, const struct git_input *input,
                        const struct git_setting *setting)
{
    enum git_effect effect = git_effect_of(setting);
    if (effect == GIT_HARMLESS || !input->gitdir || is_spent(guard))
        return effect == GIT_HARMLESS;
    if (effect == GIT_NAMES_WORKTREE) {
        struct route worktree = route_follow(path_from(input->gitdir, setting->value));
        return worktree.exists && folder_holding(guard, worktree.end) &&
               !strcasestr(arena_format("%s/", worktree.end), "/.git/");
    }
    if (effect != GIT_NAMES_REMOTE || strstr(setting->value, SET_ASIDE))
        return false;
    const char *local = text_after(setting->value, "file://");
    const char *path = path_from(input->top, local ? local : setting->value);
    int size = (int)strlen(path);
    while (size > 1 && path[size - 1] == '/')
        size--;
    /* Git also tries the path with .git added. */
    return !guard->sweep->rootfs || (is_swept_remote(guard, path) &&
                                     is_swept_remote(guard, arena_format("%.*s.git", size, path)));
}

static void check_settings(struct git_guard *guard, const struct git_input *input)
{
    AUTO_BUFFER struct buffer text = {0};
    git_settings all = {0}, new = {0};
    if (!input->route.exists || !folder_holding(guard, input->route.end) ||
        !route_read(&input->route, &text) ||
        !(input->kind == GIT_REBASE_STEPS ? git_steps_parse
                                          : git_settings_parse)(text.data, text.size, &all)) {
        check_whole(guard, input, "settings of git's");
        return;
    }
    EACH(setting, all)
        if (!is_harmless(guard, input, setting) &&
            !was_so(guard, input, arena_format("setting %s\n%s", setting->name, setting->value)))
            *LIST_ADD(&new) = *setting;
    if (!new.count)
        return;
    /* A link may have led git to a file that has another use, so the link goes and not the text. */
    if (!is_reached_directly(guard, &input->route)) {
        refuse(guard, first_shared_step(guard, &input->route), "a link to settings of git's");
        return;
    }
    if (guard->rechecking) {
        refuse(guard, input->route.end, "settings of git's");
        return;
    }
    struct spot spot = spot_at(guard, input->route.end);
    AUTO_CLOSE int dir = spot.dir;
    if (dir >= 0 || errno != ENOENT)
        remedy_switch_off(guard->sweep, &spot, &text, new);
}

/* `git worktree add` writes the path that the repository has inside the sandbox. */
static const char *repoint(struct git_guard *guard, const struct git_input *input,
                           const char *target)
{
    if (guard->remembering || !is_reached_directly(guard, &input->route))
        return target;
    struct spot spot = spot_at(guard, input->route.end);
    AUTO_CLOSE int dir = spot.dir;
    const char *relative = links_make_relative(guard->sweep, spot.folder, spot.path, target);
    if (dir < 0 || !relative)
        return target;
    const char *prefix = text_equal(spot.name, ".git") ? "gitdir: " : "";
    remedy_repoint(guard->sweep, &spot, S_IFREG, arena_format("%s%s\n", prefix, relative));
    return git_pointer_target(input);
}

/* What a pointer leads to is checked in its turn, but only inside the shared folders. */
static void check_pointer(struct git_guard *guard, const struct git_input *input)
{
    const char *folder = path_parent(input->path);
    const char *target = git_pointer_target(input);
    if (!target) {
        if (!S_ISREG(input->route.file.st_mode) || input->route.file.st_size || input->route.lost)
            check_whole(guard, input, "a pointer to another repository");
        return;
    }
    if (was_so(guard, input,
               arena_format("pointer %s", route_follow(path_from(folder, target)).end)))
        return;
    target = repoint(guard, input, target);
    struct route route = route_follow(path_from(folder, target ? target : "/"));
    if (route.lost || !folder_holding(guard, route.end))
        refuse(guard, first_shared_step(guard, &input->route), "a pointer to another repository");
}

/* The next run would find the folder read-only, and it could be the whole share. */
static void check_hooks_link(struct git_guard *guard, const struct git_input *input)
{
    const struct route *route = &input->route;
    if (!is_reached_directly(guard, route) &&
        !was_so(guard, input, about_file("link to hooks", first_shared_step(guard, route))))
        refuse(guard, first_shared_step(guard, route), "a link to a folder of git's hooks");
}

/* One that was set aside is still a remote, but under a name that no setting may refer to. */
static void check_old_remote(struct git_guard *guard, const struct git_input *input)
{
    if (!strstr(path_name(input->path), SET_ASIDE))
        check_whole(guard, input, "a remote of git's");
}

static void visit(void *owner, const struct git_input *input)
{
    struct git_guard *guard = owner;
    if (!first_shared_step(guard, &input->route))
        return;
    if (guard->remembering)
        remember_pin(guard, input);
    else if (is_still_pinned(guard, input) || host_wrote(guard, input))
        return;
    if (input->kind == GIT_POINTER)
        check_pointer(guard, input);
    else if (input->kind == GIT_PROGRAM || input->kind == GIT_STRATEGY || input->route.lost)
        check_whole(guard, input, "a program that git would run");
    else if (input->kind == GIT_APPLY_OPTIONS)
        check_whole(guard, input, "options of git's");
    else if (input->kind == GIT_OLD_REMOTE)
        check_old_remote(guard, input);
    else if (input->kind == GIT_FOLDER)
        check_hooks_link(guard, input);
    else
        check_settings(guard, input);
}

static void survey_folder(struct git_guard *guard, const char *path)
{
    bool known = guard->remembering ? table_add(&guard->sweep->before, key_of(2, path))
                                    : table_find(&guard->sweep->before, key_of(2, path));
    if (known || !is_spent(guard)) {
        git_survey_folder(&guard->survey, path);
        return;
    }
    /* A renamed folder would hide the repositories in it. A folder named .git has its own turn. */
    strings marks = STRINGS(path_from(path, ".git"), path_from(path, "HEAD"));
    struct stat file;
    EACH(mark, marks)
        if (lstat(*mark, &file) == 0 && !S_ISDIR(file.st_mode))
            refuse(guard, *mark, "one of too many repositories to check");
}

static void survey_all(struct git_guard *guard)
{
    git_work = 0;
    guard->survey = (struct git_survey){.visit = visit, .owner = guard};
    EACH(folder, guard->sweep->folders)
        git_survey_around(&guard->survey, folder->source);
    EACH(folder, guard->sweep->folders) {
        const struct buffer *list = &folder->repositories;
        for (size_t at = 0; at < list->size; at += strlen(list->data + at) + 1) {
            struct arena_mark mark = arena_mark();
            survey_folder(guard, list->data + at);
            arena_release(mark);
        }
    }
}

void git_remember(struct sweep *sweep, strings pinned)
{
    struct git_guard guard = {.sweep = sweep, .remembering = true};
    EACH(path, pinned)
        table_add(&guard.pinned, key_of(0, *path));
    survey_all(&guard);
    table_free(&guard.pinned);
}

/* One file can serve as two inputs, and a remedy for one can arm the other. So the survey is
 * repeated until it changes nothing, and later passes edit no settings. */
void git_sweep(struct sweep *sweep)
{
    for (int pass = 0; pass < MAX_PASSES; pass++) {
        size_t recorded = sweep->recorded;
        survey_all(&(struct git_guard){.sweep = sweep, .rechecking = pass > 0});
        if (sweep->recorded == recorded)
            return;
    }
    error_set(0, "git's settings and hooks keep changing");
    remedy_failed(sweep, sweep->folders.items);
}
