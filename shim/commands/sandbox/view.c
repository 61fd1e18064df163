#include "commands/sandbox/view.h"

#include <dirent.h>
#include <limits.h>
#include <linux/mount.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/places.h"
#include "commands/sandbox/settings.h"

/* Each that is no link costs a mount at every start. */
static const char *const system_paths[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
    /* These are large or change often. settings.c has the rest of /etc. */
    "/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/ssl/certs",
    "/etc/pki/ca-trust", "/etc/pki/tls/certs",
    /* The records and indexes that go with the files in /usr. */
    "/var/cache/fontconfig", "/var/lib/aspell", "/var/lib/dpkg", "/var/lib/gems", "/var/lib/ghc",
    "/var/lib/ghostscript", "/var/lib/ispell", "/var/lib/texmf", NULL};

const char *view_host_path(const char *path)
{
    return path_clean(path[0] == '/' ? path : path_from(current_folder(), path));
}

const char *view_real_path(const char *path)
{
    char real[PATH_MAX];
    return realpath(path, real) ? arena_text(real) : NULL;
}

const char *view_real_or_plain(const char *path)
{
    const char *real = view_real_path(path);
    return real ? real : view_host_path(path);
}

static const char *without_alias(const struct view *view, const char *path)
{
    EACH(alias, view->aliases)
        if (path_within(path, alias->key))
            return arena_format("%s%s", alias->value, path + strlen(alias->key));
    return path;
}

bool view_shows(const struct view *view, const char *path)
{
    path = without_alias(view, path);
    EACH(mount, view->mounts)
        if (path_within(path, mount->destination) &&
            (mount->kind == MOUNT_SYMLINK || mount->installation ||
             text_equal(mount->source, mount->destination)))
            return true;
    return false;
}

void view_add_link(struct view *view, const char *path, const char *target)
{
    *LIST_ADD(&view->mounts) = (struct mount){
        .kind = MOUNT_SYMLINK, .destination = path, .source = target, .host_view = true};
}

static struct mount *add_readonly(struct view *view, const char *source, const char *destination)
{
    struct mount *mount = LIST_ADD(&view->mounts);
    /* Without root a folder can be bound only together with the mounts below it. */
    *mount =
        (struct mount){.kind = MOUNT_BIND,
                       .source = source,
                       .destination = destination,
                       .recursive = true,
                       .tree_flags.set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV};
    return mount;
}

static void add_system_path(struct view *view, const char *path)
{
    const char *target = read_link(AT_FDCWD, path);
    if (target)
        view_add_link(view, path, target);
    else if (errno == EINVAL) {
        struct mount *mount = add_readonly(view, path, path);
        mount->host_view = true;
        mount->tree_flags.set |=
            path_within(path, "/etc") || path_within(path, "/var/cache") ? MOUNT_ATTR_NOEXEC : 0;
    }
}

void view_add_system(struct view *view)
{
    for (const char *const *path = system_paths; *path; path++)
        add_system_path(view, *path);
    view_add_link(view, "/var/run", "/run");
}

/* A name that is mounted already stands. A folder that holds such a name is linked piece by piece.
 */
/* NOLINTNEXTLINE(misc-no-recursion): the copy's depth bounds it */
static void link_settings(struct view *view, strings taken, const char *copy, const char *folder)
{
    DIR *names = opendir(arena_format("%s%s", copy, folder));
    if (!names)
        return;
    for (struct dirent *entry; (entry = readdir(names));) {
        if (TEXT_IS_ONE_OF(entry->d_name, ".", ".."))
            continue;
        const char *path = arena_format("/etc%s/%s", folder, entry->d_name);
        const char *name = path + strlen("/etc");
        bool holds_mount = false;
        EACH(other, taken)
            holds_mount |= path_within(*other, path);
        if (path_within_any(path, taken.items))
            continue;
        if (!holds_mount)
            view_add_link(view, path, arena_format(SETTINGS_INSIDE "%s", name));
        else if (entry->d_type == DT_DIR)
            link_settings(view, taken, copy, name);
    }
    closedir(names);
}

int view_add_settings(struct view *view)
{
    const char *copy = settings_cache_get();
    strings taken = {0};
    if (!copy)
        return -1;
    EACH(mount, view->mounts)
        if (path_within(mount->destination, "/etc"))
            strings_add(&taken, mount->destination);
    if (strings_contain(taken, "/etc"))
        return 0;
    struct mount *mount = add_readonly(view, copy, SETTINGS_INSIDE);
    mount->host_view = true;
    mount->tree_flags.set |= MOUNT_ATTR_NOEXEC;
    link_settings(view, taken, copy, "");
    return 0;
}

void view_add_path(struct view *view, const char *path)
{
    if (!view_shows(view, path))
        add_readonly(view, path, path);
}

void view_add_installation(struct view *view, const char *source, const char *prefix)
{
    if (!view_shows(view, prefix))
        add_readonly(view, source, prefix)->installation = true;
}

int view_add_input(struct view *view, const char *input, strings *in_place)
{
    const char *colon = access(input, F_OK) == 0 ? NULL : strrchr(input, ':');
    if (!*input || colon == input)
        return fail("--input needs a path");
    if (colon && colon[1] != '/')
        return fail("--input %s: the place inside must be an absolute path", input);
    const char *source = view_host_path(colon ? arena_copy(input, (size_t)(colon - input)) : input);
    if (access(source, F_OK) < 0)
        return fail_errno("--input %s", source);
    if (colon && !text_equal(source, path_clean(colon + 1))) {
        add_readonly(view, source, path_clean(colon + 1));
    } else {
        /* In a writable folder it is shown already, but has yet to be made read-only. */
        const char *real = view_real_or_plain(source);
        if (!view_shared_file(view, source))
            view_add_path(view, source);
        else if (view_shared_file(view, real) || !view_shows(view, real))
            add_readonly(view, real, real);
        strings_add(in_place, source);
    }
    return 0;
}

strings view_shared_folders(strings named)
{
    strings real = {0};
    strings kept = {0};
    EACH(path, named)
        strings_add(&real, view_real_or_plain(*path));
    EACH(path, real) {
        bool inner = strings_contain(kept, *path);
        EACH(other, real)
            inner |= path_within(*path, *other) && !text_equal(*path, *other);
        if (!inner)
            strings_add(&kept, *path);
    }
    return kept;
}

/* A shell's $PWD keeps the links that led to it, and projects store paths made from it. */
static const char *as_the_shell_names(const char *path)
{
    const char *pwd = getenv("PWD");
    return pwd && pwd[0] == '/' ? path_clean(path_from(pwd, path)) : view_host_path(path);
}

static void add_alias(struct view *view, const char *name, const char *folder)
{
    if (!text_equal(name, folder) && !view_shows(view, name) && !path_within(name, "/proc") &&
        !path_within(name, "/dev") && !path_within(name, WORKSPACE) &&
        !TEXT_IS_ONE_OF(name, "/tmp", "/var/tmp", "/code") &&
        text_equal(view_real_path(name), folder))
        *LIST_ADD(&view->aliases) = (struct pair){name, folder};
}

/*
 * Each folder is mounted once, as its guards are attached to the mount. Its other names are links.
 * One that lies under the host's own /workspace cannot have both its path and that name.
 */
int view_add_workspaces(struct view *view, strings named, bool may_link)
{
    view->cwd = WORKSPACE;
    if (!named.count) {
        *LIST_ADD(&view->mounts) =
            (struct mount){.destination = WORKSPACE,
                           .type = "tmpfs",
                           .source = "tmpfs",
                           .options = STRINGS("mode=755"),
                           .flags.set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV};
        return 0;
    }
    view->shared = view_shared_folders(named);
    view->workspace = view_real_or_plain(named.items[0]);
    bool moves = !may_link || path_within(view->workspace, WORKSPACE);
    if (moves && !strings_contain(view->shared, view->workspace))
        return fail("--workspace %s lies in another; name the outer folder first", named.items[0]);
    EACH(folder, view->shared) {
        bool first = text_equal(*folder, view->workspace);
        if (!first && path_within(*folder, WORKSPACE))
            return fail("--workspace %s: that path is the first workspace's inside", *folder);
        *LIST_ADD(&view->mounts) =
            (struct mount){.kind = MOUNT_BIND,
                           .source = *folder,
                           .destination = first && moves ? WORKSPACE : *folder,
                           .recursive = true};
    }
    if (!moves) {
        view->cwd = view->workspace;
        *LIST_ADD(&view->aliases) = (struct pair){WORKSPACE, view->workspace};
    }
    for (size_t i = moves; may_link && i < named.count; i++) {
        const char *real = view_real_or_plain(named.items[i]);
        add_alias(view, view_host_path(named.items[i]), real);
        add_alias(view, as_the_shell_names(named.items[i]), real);
    }
    return 0;
}

const char *view_shared_file(const struct view *view, const char *path)
{
    path = without_alias(view, path_clean(path_from(view->cwd, path)));
    if (view->workspace && path_within(path, view->cwd))
        path = arena_format("%s%s", view->workspace, path + strlen(view->cwd));
    else if (!path_within_any(path, view->shared.items) ||
             (text_equal(view->cwd, WORKSPACE) && path_within(path, view->workspace)))
        return NULL;
    return faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ? path : NULL;
}

mount_list view_finish(struct view *view)
{
    EACH(mount, view->mounts)
        mount->destination = without_alias(view, mount->destination);
    pairs aliases = view->aliases;
    view->aliases = (pairs){0};
    /* An input that holds the alias on the host shows the host's own link. */
    EACH(alias, aliases)
        if (!view_shows(view, alias->key))
            view_add_link(view, alias->key, alias->value);

    mount_list sorted = {0};
    EACH(mount, view->mounts) {
        size_t at = 0;
        while (at < sorted.count &&
               (!path_within(sorted.items[at].destination, mount->destination) ||
                text_equal(sorted.items[at].destination, mount->destination)))
            at++;
        (void)LIST_ADD(&sorted);
        memmove(&sorted.items[at + 1], &sorted.items[at], (sorted.count - 1 - at) * sizeof *mount);
        sorted.items[at] = *mount;
    }
    return sorted;
}
