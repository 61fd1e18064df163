#include "commands/setup/config_file.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/places.h"

enum {
    MAX_CONFIG = 1 << 20
};

int config_file_read(const char *path, struct config_file *out)
{
    struct stat status;
    char resolved[PATH_MAX];
    *out = (struct config_file){path_from(current_folder(), path), ""};
    if (lstat(path, &status) < 0 && errno == ENOENT)
        return 0;
    if (!realpath(path, resolved) || stat(resolved, &status) < 0)
        return fail_errno("read %s", path);
    if (!S_ISREG(status.st_mode))
        return fail("%s is not a regular file", path);
    AUTO_BUFFER struct buffer text = {0};
    if (read_file(AT_FDCWD, resolved, MAX_CONFIG, &text) < 0)
        return -1;
    *out = (struct config_file){arena_text(resolved), arena_copy(text.data, text.size)};
    if (strlen(out->text) != text.size)
        return fail("%s holds NUL bytes; save it as UTF-8", path);
    return 0;
}

static int write_like(const char *path, const char *text, const struct stat *model)
{
    if (replace_file(AT_FDCWD, path, text, strlen(text), model->st_mode & ACCESSPERMS) < 0)
        return -1;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fchown(fd, model->st_uid, model->st_gid) < 0 ||
        fchmod(fd, model->st_mode & ACCESSPERMS) < 0 || fsync(fd) < 0)
        return fail_errno("write %s", path);
    return 0;
}

/* No backup is ever overwritten: the first is the file as it was before agentsbx. */
static const char *free_backup_name(const char *path)
{
    struct stat status;
    const char *name = arena_format("%s.agentsbx-backup", path);
    for (unsigned number = 2; lstat(name, &status) == 0; number++)
        name = arena_format("%s.agentsbx-backup.%u", path, number);
    return name;
}

int config_file_replace(const struct config_file *old, const char *text, const char **backup)
{
    const char *folder = path_parent(old->path);
    AUTO_CLOSE int lock = -1;
    if (make_folders(folder, 0755) < 0 ||
        (lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 || access(folder, W_OK) < 0 ||
        flock(lock, LOCK_EX) < 0)
        return fail_errno("write %s%s", old->path, geteuid() ? " (try sudo)" : "");
    struct config_file now;
    if (config_file_read(old->path, &now) < 0)
        return -1;
    if (!text_equal(now.text, old->text))
        return fail("%s changed meanwhile; run setup again", old->path);

    struct stat status = {.st_uid = geteuid(), .st_gid = getegid(), .st_mode = 0644};
    *backup = stat(old->path, &status) == 0 ? free_backup_name(old->path) : NULL;
    if (*backup && write_like(*backup, old->text, &status) < 0)
        return -1;
    return write_like(old->path, text, &status);
}
