#include "base/fd.h"

#include <dirent.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"

void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

int open_resolved(int dir, const char *path, int flags, mode_t mode, uint64_t resolve)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .mode = mode, .resolve = resolve};
    /* Any rename or mount on the machine during a ".." step makes the kernel ask for a retry. */
    for (int tries = 128;; tries--) {
        int fd = (int)syscall(SYS_openat2, dir, path, &how, sizeof how);
        if (fd >= 0 || errno != EAGAIN || !tries)
            return fd;
    }
}

int open_in_root(int root, const char *path, int flags)
{
    return open_resolved(root, path, flags, 0, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
}

struct fd_link {
    char path[32];
};

static struct fd_link link_to(int fd)
{
    struct fd_link link;
    snprintf(link.path, sizeof link.path, "/proc/self/fd/%d", fd);
    return link;
}

int reopen_fd(int fd, int flags)
{
    return open(link_to(fd).path, flags | O_CLOEXEC | O_NOCTTY);
}

bool fd_wait(int fd, int timeout_ms)
{
    struct pollfd readable = {fd, POLLIN, 0};
    return TEMP_FAILURE_RETRY(poll(&readable, 1, timeout_ms)) > 0;
}

const char *fd_path(int fd)
{
    char path[PATH_MAX];
    ssize_t size = readlink(link_to(fd).path, path, sizeof path);
    return size < 0 || size == sizeof path ? NULL : arena_copy(path, (size_t)size);
}

const char *read_link(int dir, const char *path)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(dir, path, target, sizeof target);
    return size <= 0 ? NULL : arena_copy(target, (size_t)size);
}

int connect_to_file(int socket, int file)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", link_to(file).path);
    return connect(socket, (struct sockaddr *)&address, sizeof address);
}

int write_all(int fd, const void *data, size_t size)
{
    for (const char *at = data; size;) {
        ssize_t written = write(fd, at, size);
        if (written < 0 && errno != EINTR)
            return -1;
        if (written > 0) {
            at += written;
            size -= (size_t)written;
        }
    }
    return 0;
}

int make_folders(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    const char *parent = path_parent(path);
    if (errno != ENOENT || text_equal(parent, path) || make_folders(parent, mode) < 0)
        return -1;
    return mkdir(path, mode) == 0 || errno == EEXIST ? 0 : -1;
}

int read_all(int fd, size_t limit, struct buffer *out)
{
    for (size_t start = out->size; out->size - start <= limit;) {
        char *end = buffer_reserve(out, 4096);
        ssize_t size = read(fd, end, out->capacity - out->size - 1);
        if (size == 0)
            return 0;
        if (size > 0)
            buffer_resize(out, out->size + (size_t)size);
        else if (errno != EINTR && (errno != EAGAIN || !fd_wait(fd, -1)))
            return fail_errno("read");
    }
    errno = EFBIG;
    return fail("larger than the limit of %zu bytes", limit);
}

int read_file(int dir, const char *path, size_t limit, struct buffer *out)
{
    /* A FIFO with no writer then reads as empty, where a plain open would hang. */
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0)
        return fail_errno("open %s", path);
    return read_all(fd, limit, out) < 0 ? fail_within("%s", path) : 0;
}

char *read_file_text(int dir, const char *path, size_t limit)
{
    AUTO_BUFFER struct buffer text = {0};
    return read_file(dir, path, limit, &text) < 0 ? NULL : arena_copy(text.data, text.size);
}

int write_setting(int dir, const char *path, const char *value)
{
    AUTO_CLOSE int fd = openat(dir, path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW);
    size_t size = strlen(value);
    if (fd < 0 || write(fd, value, size) != (ssize_t)size)
        return fail_errno("write \"%s\" to %s", value, path);
    return 0;
}

int replace_file(int dir, const char *path, const void *data, size_t size, mode_t mode)
{
    unsigned unique;
    if (getrandom(&unique, sizeof unique, 0) < 0)
        return fail_errno("write %s", path);
    const char *draft = arena_format("%s.%08x.new", path, unique);
    AUTO_CLOSE int fd = openat(dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return fail_errno("write %s", path);
    if (write_all(fd, data, size) == 0 && renameat(dir, draft, dir, path) == 0)
        return 0;
    error_set(errno, "write %s", path);
    unlinkat(dir, draft, 0);
    return -1;
}

int file_in_memory(const void *data, size_t size)
{
    AUTO_CLOSE int fd = memfd_create("agentsbx", MFD_CLOEXEC);
    if (fd < 0 || write_all(fd, data, size) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return fail_errno("make a file in memory");
    return take_fd(&fd);
}

int drop_privilege_bits(int fd)
{
    struct stat file;
    if (fstat(fd, &file) < 0)
        return -1;
    mode_t plain = file.st_mode & ALLPERMS & ~(S_ISUID | S_ISGID);
    return S_ISREG(file.st_mode) ? chmod(link_to(fd).path, plain) : 0;
}

int remove_tree(int dir, const char *name)
{
    int fd =
        open_resolved(dir, name, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
    if (fd < 0)
        return errno == ENOENT ? 0 : fail_errno("remove %s", name);
    DIR *entries = fdopendir(fd);
    if (!entries) {
        close_fd(&fd);
        return fail_errno("remove %s", name);
    }
    for (struct dirent *entry; (entry = readdir(entries));)
        if (!TEXT_IS_ONE_OF(entry->d_name, ".", "..") && unlinkat(fd, entry->d_name, 0) < 0 &&
            errno == EISDIR)
            remove_tree(fd, entry->d_name);
    closedir(entries);
    if (unlinkat(dir, name, AT_REMOVEDIR) < 0 && errno != ENOENT)
        return fail_errno("remove %s", name);
    return 0;
}

int close_others(int first, const int *keep, size_t count)
{
    for (;;) {
        int next = INT_MAX;
        for (size_t i = 0; i < count; i++)
            if (keep[i] >= first && keep[i] < next)
                next = keep[i];
        if (next > first && close_range((unsigned)first, (unsigned)next - 1, 0) < 0)
            return fail_errno("close inherited descriptors");
        if (next == INT_MAX)
            return 0;
        first = next + 1;
    }
}

int detach_stdio(void)
{
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = 0; fd <= 2; fd++)
        if (null < 0 || dup2(null, fd) < 0)
            return fail_errno("detach from the caller's streams");
    return 0;
}
