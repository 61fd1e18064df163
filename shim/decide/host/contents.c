/* Looks into files for hardening, which must know whether they are credentials. */
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/walk.h"
#include "decide/host/answers.h"

enum {
    HEAD_BYTES = 32 << 10
};

struct inquiry {
    size_t depth;
    file_test *test;
};

/* A workload may be changing the folder, so only what proves to be a regular file is opened. */
static bool passes(int found, const char *name, file_test *test)
{
    char head[HEAD_BYTES + 1];
    struct stat file;
    if (fstat(found, &file) < 0)
        return true;
    if (!S_ISREG(file.st_mode))
        return false;
    AUTO_CLOSE int fd = reopen_fd(found, O_RDONLY | O_NONBLOCK);
    ssize_t size = fd < 0 ? -1 : read(fd, head, HEAD_BYTES);
    if (size < 0)
        return true;
    head[size] = '\0';
    return test(name, head, (size_t)size);
}

static enum walk_next try_entry(void *owner, const struct walk_entry *entry)
{
    const struct inquiry *inquiry = owner;
    if (entry->type != DT_REG)
        return entry->depth + 1 < inquiry->depth ? WALK_ENTER : WALK_SKIP;
    AUTO_CLOSE int found = openat(entry->dir, entry->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    return (found < 0 ? errno != ENOENT : passes(found, entry->name, inquiry->test))
               ? fail("%s is such a file", entry->name)
               : WALK_SKIP;
}

bool contents_any_file(const char *path, size_t depth, file_test *test)
{
    struct stat file;
    AUTO_CLOSE int top = open_resolved(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_SYMLINKS);
    if (top < 0 || fstat(top, &file) < 0)
        return true;
    if (!S_ISDIR(file.st_mode))
        return passes(top, path_name(path), test);
    return walk_tree(top, WALK_CROSS_MOUNTS, try_entry, &(struct inquiry){depth, test}) < 0;
}
