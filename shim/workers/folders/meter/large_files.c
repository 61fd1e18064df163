#include "workers/folders/meter/large_files.h"

#include <limits.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fd.h"

static void add_path(struct large_files *files, const char *path)
{
    uint64_t key = table_key(0, path, strlen(path));
    if (files->known.count > LARGE_FILES_MAX || table_find(&files->known, key))
        return;
    table_add(&files->known, key);
    buffer_add(&files->paths, path, strlen(path) + 1);
}

void large_files_add(struct large_files *files, int dir, const char *link)
{
    char path[PATH_MAX];
    ssize_t size = readlinkat(dir, link, path, sizeof path - 1);
    if (size < 0)
        return;
    path[size] = '\0';
    add_path(files, path);
}

uint64_t large_files_recount(struct large_files *files, int root, struct account *account)
{
    AUTO_BUFFER struct buffer paths = files->paths;
    struct key_table counted = {0}; /* one file can have several paths */
    uint64_t total = 0;
    table_free(&files->known);
    files->paths = (struct buffer){0};
    for (size_t at = 0; at < paths.size; at += strlen(paths.data + at) + 1) {
        AUTO_CLOSE int fd = open_in_root(root, paths.data + at, O_PATH | O_NOFOLLOW);
        struct statx file;
        if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, ACCOUNT_STATX_MASK, &file) < 0 ||
            !S_ISREG(file.stx_mode))
            continue;
        add_path(files, paths.data + at);
        uint64_t key = table_key(makedev(file.stx_dev_major, file.stx_dev_minor), &file.stx_ino,
                                 sizeof file.stx_ino);
        if (!table_find(&counted, key))
            total += account_note(account, &file, 0);
        table_add(&counted, key);
    }
    table_free(&counted);
    return total;
}
