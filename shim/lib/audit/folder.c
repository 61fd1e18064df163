#include "lib/audit/folder.h"

#include <ctype.h>
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

enum {
    GUARD_PATIENCE_MS = 5000,
    GUARD_FIRST_PAUSE_US = 10,
    GUARD_LONGEST_PAUSE_US = 1000,
};

static const struct day day_pattern = {"0000-00-00.jsonl"};

struct day day_of(struct timestamp time)
{
    struct day day = day_pattern;
    memcpy(day.file, time.text, DATE_SIZE);
    return day;
}

bool is_day_file(const char *name)
{
    for (size_t i = 0; i < sizeof day_pattern.file; i++) {
        char expected = day_pattern.file[i];
        if (expected == '0' ? !isdigit((unsigned char)name[i]) : name[i] != expected)
            return false;
    }
    return true;
}

static const char *explain(int cause)
{
    switch (cause) {
    case ENOSPC:
    case EDQUOT:
        return "the disk is full; free some space, or set audit.retention in the policy";
    case EFBIG:
        return "the file has reached a size limit; raise the runtime's `ulimit -f`";
    case EACCES:
    case EPERM:
        return "access was refused; run as root, or set audit.dir to a folder of your own";
    case EROFS:
        return "the filesystem is read-only; set audit.dir to a writable folder";
    case ENOENT:
    case ENOTDIR:
        return "the path does not lead to a folder; correct audit.dir in the policy";
    case ELOOP:
    case EISDIR:
    case ENXIO:
        return "a link or something else stands where a plain file belongs; move it away";
    case ETIMEDOUT:
        return "another process keeps it locked; resume or end the stopped agentsbx process";
    default:
        return NULL;
    }
}

void folder_blame(const char *path, const char *file)
{
    const char *reason = explain(errno);
    error_set(0, "cannot use the audit log at %s%s%s: %s%s", path, file ? "/" : "",
              file ? file : "", reason ? reason : strerror(errno),
              reason ? "" : "; check that disk, or set audit.dir to another folder");
}

int folder_open(const char *path)
{
    const int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
    AUTO_CLOSE int dir = open(path, flags);
    if (dir < 0 && errno == ENOENT && make_folders(path, 0700) == 0)
        dir = open(path, flags);
    struct stat status;
    if (dir < 0 || fstat(dir, &status) < 0)
        return folder_fail(path, NULL);
    if (status.st_mode & (S_IWGRP | S_IWOTH) || (status.st_uid && status.st_uid != geteuid()))
        return fail("other users can write to the audit folder %s; give it to root with mode 700, "
                    "or set audit.dir to a folder of its own",
                    path);
    return take_fd(&dir);
}

int folder_open_file(int dir, const char *name, int flags, struct stat *status)
{
    AUTO_CLOSE int fd =
        openat(dir, name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, 0600);
    if (fd < 0 || fstat(fd, status) < 0)
        return -1;
    if (S_ISREG(status->st_mode))
        return take_fd(&fd);
    errno = ENXIO;
    return -1;
}

int folder_list_days(int dir, day_list *out)
{
    struct dirent **names = NULL;
    int count = scandirat(dir, ".", &names, NULL, alphasort);
    *out = (day_list){0};
    for (int i = 0; i < count; i++) {
        if (is_day_file(names[i]->d_name))
            memcpy(LIST_ADD(out)->file, names[i]->d_name, sizeof day_pattern.file);
        free(names[i]);
    }
    free(names);
    return count < 0 ? -1 : 0;
}

static int set_lock(int fd, short type, off_t start, off_t size)
{
    struct flock range = {.l_type = type, .l_start = start, .l_len = size};
    return fcntl(fd, F_OFD_SETLK, &range);
}

int lock_try(int fd, off_t start, off_t size)
{
    return set_lock(fd, F_WRLCK, start, size);
}

void lock_release(int fd, off_t start, off_t size)
{
    int saved = errno;
    set_lock(fd, F_UNLCK, start, size);
    errno = saved;
}

/* A blocking lock could be timed only with a signal, and those belong to the caller. */
int lock_guard(int fd)
{
    uint64_t deadline = 0;
    for (unsigned pause = GUARD_FIRST_PAUSE_US; lock_try(fd, 0, 1) < 0;) {
        if (errno != EAGAIN)
            return -1;
        uint64_t now = clock_monotonic_ms();
        if (!deadline)
            deadline = now + GUARD_PATIENCE_MS;
        if (now >= deadline) {
            errno = ETIMEDOUT;
            return -1;
        }
        usleep(pause);
        if (pause < GUARD_LONGEST_PAUSE_US)
            pause *= 2;
    }
    return 0;
}

off_t lock_find(int fd, off_t start, off_t size)
{
    struct flock range = {.l_type = F_WRLCK, .l_start = start, .l_len = size};
    if (fcntl(fd, F_OFD_GETLK, &range) < 0)
        return start; /* in doubt, it is held */
    if (range.l_type == F_UNLCK)
        return -1;
    return range.l_start > start ? range.l_start : start;
}
