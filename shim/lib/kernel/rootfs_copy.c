/* tmpcopyup: a new tmpfs starts with a copy of the folder that it covers. */
#include <limits.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/walk.h"
#include "lib/kernel/image.h"
#include "lib/kernel/rootfs.h"

static int copy_contents(const struct walk_entry *entry, int parent)
{
    AUTO_CLOSE int from =
        openat(entry->dir, entry->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    AUTO_CLOSE int to =
        from < 0 ? -1 : openat(parent, entry->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t sent = to < 0 ? -1 : 1;
    while (sent > 0)
        sent = sendfile(to, from, NULL, INT_MAX);
    return (int)sent;
}

static int copy_link(const struct walk_entry *entry, int parent)
{
    char target[PATH_MAX] = "";
    return readlinkat(entry->dir, entry->name, target, sizeof target - 1) < 0
               ? -1
               : symlinkat(target, parent, entry->name);
}

static int copy(int top, const struct walk_entry *entry)
{
    struct stat file;
    AUTO_CLOSE int parent = image_open(top, path_parent(entry->path), O_PATH | O_DIRECTORY);
    if (parent < 0 || fstatat(entry->dir, entry->name, &file, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    int made = entry->type == DT_DIR   ? mkdirat(parent, entry->name, 0700)
               : entry->type == DT_REG ? copy_contents(entry, parent)
                                       : copy_link(entry, parent);
    if (made < 0 ||
        fchownat(parent, entry->name, file.st_uid, file.st_gid, AT_SYMLINK_NOFOLLOW) < 0)
        return -1;
    return entry->type == DT_LNK ? 0 : fchmodat(parent, entry->name, file.st_mode & ALLPERMS, 0);
}

static enum walk_next visit(void *top, const struct walk_entry *entry)
{
    bool plain = entry->type == DT_DIR || entry->type == DT_REG || entry->type == DT_LNK;
    return plain && copy(*(int *)top, entry) < 0 ? fail_errno("copy %s", entry->path) : WALK_ENTER;
}

int rootfs_copy_up(int from, int to)
{
    return walk_tree(from, 0, visit, &to);
}
