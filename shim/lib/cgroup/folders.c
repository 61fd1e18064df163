#include "lib/cgroup/folders.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/units.h"

bool controllers_include(const char *list, const char *name)
{
    static const char separators[] = ", \n";
    while (*(list += strspn(list, separators))) {
        size_t size = strcspn(list, separators);
        if (size == strlen(name) && strncmp(list, name, size) == 0)
            return true;
        list += size;
    }
    return false;
}

bool cgroup_exists(const struct cgroups *cgroups)
{
    return cgroups->v1.count || cgroups->unified;
}

bool folders_are_v2(const struct cgroups *cgroups)
{
    return !cgroups->v1.count && cgroups->unified;
}

const char *folder_v1(const struct cgroups *cgroups, const char *controller)
{
    EACH(folder, cgroups->v1)
        if (controllers_include(folder->controllers, controller))
            return folder->path;
    return NULL;
}

const char *folder_of(const struct cgroups *cgroups, const char *controller)
{
    return folders_are_v2(cgroups) ? cgroups->unified : folder_v1(cgroups, controller);
}

const char *folder_of_members(const struct cgroups *cgroups)
{
    if (cgroups->unified || !cgroups->v1.items)
        return cgroups->unified;
    const char *freezer = folder_v1(cgroups, "freezer");
    return freezer ? freezer : cgroups->v1.items[0].path;
}

static bool join_path(const char *folder, const char *name, char path[PATH_MAX])
{
    errno = folder ? ENAMETOOLONG : ENOENT;
    return folder && snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
}

int cgroup_folder_open(const char *folder, const char *file, int flags)
{
    char path[PATH_MAX];
    return join_path(folder, file, path) ? open(path, flags | O_CLOEXEC) : -1;
}

bool folder_has(const char *folder, const char *file)
{
    char path[PATH_MAX];
    return join_path(folder, file, path) && access(path, F_OK) == 0;
}

const char *folder_read(const char *folder, const char *file, struct folder_text *out)
{
    AUTO_CLOSE int fd = cgroup_folder_open(folder, file, O_RDONLY);
    ssize_t size = fd < 0 ? -1 : read(fd, out->text, sizeof out->text - 1);
    out->text[size < 0 ? 0 : size] = '\0';
    return out->text;
}

static const char *value_of_key(const char *text, const char *key)
{
    for (const char *line = text; line; line = strchr(line, '\n')) {
        const char *rest = text_after(line += *line == '\n', key);
        if (rest && *rest == ' ')
            return rest + 1;
    }
    return "";
}

uint64_t folder_number(const char *folder, const char *file, const char *key)
{
    struct folder_text content;
    const char *text = folder_read(folder, file, &content);
    const char *value = key ? value_of_key(text, key) : text;
    return text_after(value, "max") ? UNLIMITED : strtoull(value, NULL, 10);
}

int folder_write(const char *folder, const char *file, const char *value)
{
    char path[PATH_MAX];
    if (!join_path(folder, file, path))
        return fail_errno("write to %s", file);
    return write_setting(AT_FDCWD, path, value);
}

static int walk_below(const char *folder, folder_visitor *visit, void *context)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return errno == ENOENT ? 0 : fail_errno("list the cgroup %s", folder);
    int result = 0;
    for (struct dirent *entry; result == 0 && (entry = readdir(entries));) {
        if (entry->d_type != DT_DIR || TEXT_IS_ONE_OF(entry->d_name, ".", ".."))
            continue;
        AUTO_BUFFER struct buffer below = {0};
        buffer_format(&below, "%s/%s", folder, entry->d_name);
        result = folder_walk(below.data, visit, context);
    }
    closedir(entries);
    return result;
}

int folder_walk(const char *folder, folder_visitor *visit, void *context)
{
    struct stat status;
    if (stat(folder, &status) < 0)
        return errno == ENOENT ? 0 : fail_errno("open the cgroup %s", folder);
    /* A folder with two links has none below it. */
    if (status.st_nlink != 2 && walk_below(folder, visit, context) < 0)
        return -1;
    return visit(folder, context);
}

bool wait_a_little(uint64_t *waited_us)
{
    enum {
        SHORTEST_US = 50,
        LONGEST_US = 20000,
        PATIENCE_US = 10000000,
    };
    uint64_t pause = *waited_us / 2 + SHORTEST_US;
    if (pause > LONGEST_US)
        pause = LONGEST_US;
    usleep((useconds_t)pause);
    return (*waited_us += pause) < PATIENCE_US;
}
