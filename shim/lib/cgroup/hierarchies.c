/*
 * The only file that calls libcgroup. Every libcgroup call needs cgroup_init first, which takes
 * longer than making all of a sandbox's groups, and version 2.0 sees neither the named hierarchies
 * nor a hybrid host's unified one. So it is asked only about what is not in the usual place.
 */
#include "lib/cgroup/hierarchies.h"

#include <libcgroup.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/fd.h"
#include "base/text.h"

#define USUAL_ROOT "/sys/fs/cgroup"

static bool is_mounted(const char *path, long magic)
{
    struct statfs filesystem;
    return statfs(path, &filesystem) == 0 && filesystem.f_type == magic;
}

static const char *search_mounts(const char *controller, long magic)
{
    static bool initialized;
    char *found;
    if (!initialized)
        initialized = cgroup_init() == 0;
    if (!initialized || cgroup_get_subsys_mount_point(controller, &found) != 0)
        return NULL;
    const char *mount = arena_text(found);
    free(found);
    return is_mounted(mount, magic) ? mount : NULL;
}

static const char *find_v1_mount(const char *controllers)
{
    const char *name = text_after(controllers, "name=");
    const char *usual = arena_format(USUAL_ROOT "/%s", name ? name : controllers);
    if (is_mounted(usual, CGROUP_SUPER_MAGIC))
        return usual;
    if (name)
        return NULL;
    return search_mounts(arena_copy(controllers, strcspn(controllers, ",")), CGROUP_SUPER_MAGIC);
}

static const char *find_unified_mount(bool has_v1)
{
    if (is_mounted(USUAL_ROOT "/unified", CGROUP2_SUPER_MAGIC))
        return USUAL_ROOT "/unified";
    return has_v1 ? NULL : search_mounts("memory", CGROUP2_SUPER_MAGIC);
}

int hierarchies_find(hierarchies *out)
{
    char *rest = read_file_text(AT_FDCWD, "/proc/self/cgroup", 1 << 20);
    if (!rest)
        return -1;
    bool v2 = is_mounted(USUAL_ROOT, CGROUP2_SUPER_MAGIC);
    /* Lines are NUMBER:CONTROLLERS:PATH, and the unified hierarchy's is the last. */
    for (char *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line)
            continue;
        struct hierarchy found = {.own = line};
        if (!*controllers) {
            found.mount = v2 ? USUAL_ROOT : find_unified_mount(out->count);
        } else if (!v2) {
            found.controllers = controllers;
            found.mount = find_v1_mount(controllers);
        }
        if (found.mount)
            *LIST_ADD(out) = found;
    }
    return 0;
}
