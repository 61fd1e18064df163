#include "lib/git/route.h"

#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"

enum {
    MAX_LINKS = 40,
    MAX_STEPS = 1024,
    MAX_BYTES = 1 << 20,
};

uint64_t git_work;

/* Where such a link leads depends on who looks: /proc/self/cwd is another folder for git. */
static bool lies_in_proc(const char *link)
{
    struct statfs filesystem;
    return statfs(path_parent(link), &filesystem) < 0 || filesystem.f_type == PROC_SUPER_MAGIC;
}

struct route route_follow(const char *absolute_path)
{
    struct route route = {.end = "/", .exists = true, .file.st_mode = S_IFDIR};
    const char *rest = absolute_path;
    for (int steps = 0; route.exists && *(rest += strspn(rest, "/")); steps++) {
        char target[PATH_MAX];
        size_t size = strcspn(rest, "/");
        const char *next = path_clean(path_from(route.end, arena_copy(rest, size)));
        rest += size;
        git_work += strlen(next);
        route.exists = lstat(next, &route.file) == 0;
        route.lost = route.exists ? steps == MAX_STEPS || route.links.count == MAX_LINKS
                                  : errno != ENOENT && errno != ENOTDIR && size <= NAME_MAX;
        route.exists &= !route.lost;
        if (!route.exists || !S_ISLNK(route.file.st_mode)) {
            route.end = next;
            continue;
        }
        ssize_t length = readlink(next, target, sizeof target);
        strings_add(&route.links, next);
        route.lost = length <= 0 || lies_in_proc(next);
        route.exists = !route.lost;
        if (route.exists) {
            route.end = *target == '/' ? "/" : route.end;
            rest = arena_format("./%.*s%s", (int)length, target, rest);
        }
    }
    return route;
}

bool route_read(const struct route *route, struct buffer *out)
{
    struct stat file;
    struct statfs filesystem;
    AUTO_CLOSE int found = open_resolved(AT_FDCWD, route->end, O_PATH, 0, RESOLVE_NO_SYMLINKS);
    if (found < 0 || fstat(found, &file) < 0 || !S_ISREG(file.st_mode) ||
        file.st_size > MAX_BYTES || fstatfs(found, &filesystem) < 0)
        return false;
    buffer_add(out, "", 0);
    git_work += (uint64_t)file.st_size;
    /* The kernel's files, which a read can drain, lie on filesystems with no blocks. They claim a
     * size of 0 or of one page. */
    if (!file.st_size || (!filesystem.f_blocks && file.st_size == sysconf(_SC_PAGESIZE)))
        return !file.st_size;
    AUTO_CLOSE int fd = reopen_fd(found, O_RDONLY | O_NONBLOCK);
    return fd >= 0 && read_all(fd, MAX_BYTES, out) == 0;
}
