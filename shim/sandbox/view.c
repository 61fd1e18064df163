#include "sandbox/view.h"

#include <dirent.h>
#include <limits.h>
#include <linux/mount.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/places.h"

static const char *const program_folders[] = {"/usr",   "/bin",   "/sbin", "/lib",
                                              "/lib32", "/lib64", NULL};

/* The parts of /etc that interpreters need and that hold nothing private. */
static const char *const public_settings[] = {
    "/etc/alternatives",    "/etc/ld.so.cache",
    "/etc/localtime",       "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf", "/etc/fonts",
    "/etc/matplotlibrc",    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",   NULL,
};

static void add_path(mount_list *mounts, const char *path, bool keep_link)
{
    char target[PATH_MAX] = "";
    struct mount mount = {
        .kind = MOUNT_BIND, .destination = path, .source = path, .host_view = true};
    if (readlink(path, target, sizeof target - 1) > 0 && keep_link) {
        mount.kind = MOUNT_SYMLINK;
        mount.source = arena_text(target);
    } else if (errno == ENOENT) {
        return;
    }
    /* Without root a folder can be bound only together with the mounts below it. */
    mount.recursive = true;
    mount.tree_flags.set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
    *LIST_ADD(mounts) = mount;
}

/* Debian's JDKs keep their configuration in /etc, under the version's name. */
static void add_java_settings(mount_list *mounts)
{
    DIR *installed = opendir("/usr/lib/jvm");
    for (struct dirent *entry; installed && (entry = readdir(installed));) {
        const char *end = strstr(entry->d_name, "-openjdk");
        if (end && entry->d_type == DT_DIR)
            add_path(mounts,
                     arena_format("/etc/%.*s-openjdk", (int)(end - entry->d_name), entry->d_name),
                     true);
    }
    if (installed)
        closedir(installed);
}

void view_add_system(mount_list *mounts)
{
    for (const char *const *path = program_folders; *path; path++)
        add_path(mounts, *path, true);
    for (const char *const *path = public_settings; *path; path++)
        add_path(mounts, *path, true);
    add_java_settings(mounts);
}

/* Unlike the system's folders, this is judged like any caller's mount. */
static void add_readonly(mount_list *mounts, const char *source, const char *destination)
{
    EACH(mount, *mounts)
        if (mount->kind == MOUNT_BIND && text_equal(source, destination) &&
            text_equal(mount->source, mount->destination) && path_within(source, mount->source))
            return;
    *LIST_ADD(mounts) = (struct mount){.kind = MOUNT_BIND,
                                       .source = source,
                                       .destination = destination,
                                       .recursive = true,
                                       .tree_flags.set = MOUNT_ATTR_RDONLY};
}

static const char *absolute(const char *path)
{
    return path_clean(path_from(current_folder(), path));
}

int view_add_input(mount_list *mounts, const char *input)
{
    const char *colon = access(input, F_OK) == 0 ? NULL : strrchr(input, ':');
    const char *source = absolute(colon ? arena_copy(input, (size_t)(colon - input)) : input);
    if (colon && colon[1] != '/')
        return fail("--input %s: the place inside must be an absolute path", input);
    add_readonly(mounts, source, colon ? path_clean(colon + 1) : source);
    return 0;
}

static bool exists(const char *folder, const char *name)
{
    return access(path_from(folder, name), F_OK) == 0;
}

/* PREFIX/bin/program belongs to PREFIX only if that is plainly one tool's own: ~/bin/x must not
 * bring in the home. */
static const char *installation_of(const char *program)
{
    static const char *const signs[] = {"pyvenv.cfg", "conda-meta", "lib/node_modules", "release"};
    const char *folder = path_parent(program);
    const char *prefix = path_parent(folder);
    if (!text_equal(path_name(folder), "bin") || text_equal(prefix, getenv("HOME")) ||
        text_ends_with(prefix, "/.local"))
        return program;
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (exists(prefix, signs[i]))
            return prefix;
    return exists(folder, "python3-config") ? prefix : program;
}

const char *view_add_program(mount_list *mounts, const char *program, strings *search_path)
{
    enum {
        MAX_LINKS = 8
    };
    const char *first = absolute(program);
    const char *path = first;
    /* A venv's python is a link to the one that it was made from, which may be a link in turn. */
    for (int links = 0;
         links < MAX_LINKS && !path_within_any(path, program_folders) && exists(path, path);
         links++) {
        char target[PATH_MAX] = "";
        const char *installation = installation_of(path);
        add_readonly(mounts, installation, installation);
        if (path == first && installation != path)
            strings_add(search_path, path_parent(path));
        if (installation == path || readlink(path, target, sizeof target - 1) < 0)
            break;
        path = path_clean(path_from(path_parent(path), target));
    }
    return first;
}
