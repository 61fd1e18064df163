#include "base/path.h"

#include <string.h>

#include "base/text.h"

const char *path_clean(const char *path)
{
    char *clean = arena_alloc(strlen(path) + 2, 1);
    char *end = clean;
    while (*(path += strspn(path, "/"))) {
        size_t size = strcspn(path, "/");
        if (size == 2 && path[0] == '.' && path[1] == '.') {
            while (end > clean && *--end != '/')
                continue;
        } else if (size != 1 || path[0] != '.') {
            *end++ = '/';
            end = mempcpy(end, path, size);
        }
        path += size;
    }
    *end = '\0';
    return *clean ? clean : "/";
}

const char *path_from(const char *base, const char *path)
{
    if (path[0] == '/')
        return path;
    return arena_format("%s%s%s", base, text_ends_with(base, "/") ? "" : "/", path);
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    if (!slash)
        return ".";
    return slash == path ? "/" : arena_copy(path, (size_t)(slash - path));
}

bool path_within(const char *path, const char *folder)
{
    const char *rest = text_after(path, folder);
    return rest && (!*rest || *rest == '/' || text_equal(folder, "/"));
}

bool path_within_any(const char *path, const char *const *folders)
{
    for (; folders && *folders; folders++)
        if (path_within(path, *folders))
            return true;
    return false;
}
