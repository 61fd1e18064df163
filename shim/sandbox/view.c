#include "sandbox/view.h"

#include <dirent.h>
#include <limits.h>
#include <linux/mount.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/path.h"
#include "base/places.h"

/* Each that is no link costs a mount at every start. */
static const char *const system_paths[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64",
    /* The parts of /etc that interpreters need and that hold nothing private. */
    "/etc/alternatives", "/etc/ld.so.cache", "/etc/localtime", "/etc/os-release", "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf", "/etc/fonts", "/etc/matplotlibrc", "/etc/pki/ca-trust",
    "/etc/pki/tls/certs", NULL};

const char *view_host_path(const char *path)
{
    return path_clean(path[0] == '/' ? path : path_from(current_folder(), path));
}

const char *view_real_path(const char *path)
{
    char real[PATH_MAX];
    return realpath(path, real) ? arena_text(real) : NULL;
}

const char *view_link_target(const char *path)
{
    char target[PATH_MAX];
    ssize_t size = readlink(path, target, sizeof target);
    return size < 0 ? NULL : arena_copy(target, (size_t)size);
}

bool view_shows(const struct view *view, const char *path)
{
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
    const char *target = view_link_target(path);
    if (target)
        view_add_link(view, path, target);
    else if (errno == EINVAL) {
        struct mount *mount = add_readonly(view, path, path);
        mount->host_view = true;
        mount->tree_flags.set |= path_within(path, "/etc") ? MOUNT_ATTR_NOEXEC : 0;
    }
}

/* Debian's JDKs keep their configuration in /etc, under the version's name. */
static void add_java_settings(struct view *view)
{
    DIR *installed = opendir("/usr/lib/jvm");
    if (!installed)
        return;
    for (struct dirent *entry; (entry = readdir(installed));) {
        const char *end = strstr(entry->d_name, "-openjdk");
        if (!end || entry->d_type != DT_DIR)
            continue;
        const char *path =
            arena_format("/etc/%.*s-openjdk", (int)(end - entry->d_name), entry->d_name);
        if (!view_shows(view, path))
            add_system_path(view, path);
    }
    closedir(installed);
}

void view_add_system(struct view *view)
{
    for (const char *const *path = system_paths; *path; path++)
        add_system_path(view, *path);
    add_java_settings(view);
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
        view_add_path(view, source);
        strings_add(in_place, source);
    }
    return 0;
}
