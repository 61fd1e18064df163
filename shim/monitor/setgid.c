#include "monitor/setgid.h"

#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "monitor/rights.h"

/* The workload may change its memory meanwhile. That is harmless: only this copy is used, the call
 * itself never goes ahead, and the change is made with no more than the workload's own rights. */
static const char *read_path(int task, uint64_t address)
{
    char path[PATH_MAX];
    AUTO_CLOSE int memory = openat(task, "mem", O_RDONLY | O_CLOEXEC);
    ssize_t size = memory < 0 ? -1 : pread(memory, path, sizeof path, (off_t)address);
    return size > 0 && memchr(path, '\0', (size_t)size) ? arena_text(path) : NULL;
}

/* Either an open folder, or a path from the sandbox's root. */
struct target {
    int fd;
    const char *path;
};

static struct target find_target(int task, int dir, const char *path)
{
    uint64_t number;
    const char *own = path ? text_after(path, "/proc/self/fd/") : NULL; /* how glibc does lchmod */
    if (own && text_to_number(own, &number) && number <= INT_MAX)
        return find_target(task, (int)number, NULL);
    if (path && path[0] == '/')
        return (struct target){-1, path};

    AUTO_CLOSE int base = openat(task, dir == AT_FDCWD ? "cwd" : arena_format("fd/%d", dir),
                                 O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (!path)
        return (struct target){take_fd(&base), NULL};
    const char *folder = base < 0 ? NULL : fd_path(base);
    return (struct target){-1, folder ? path_from(folder, path) : NULL};
}

bool setgid_folder(int listener, const struct seccomp_notif *call, const char *name, int root,
                   const struct launch_process *process, int *error)
{
    const __u64 *args = call->data.args;
    bool at = text_equal(name, "fchmodat");
    mode_t mode = (mode_t)args[at ? 2 : 1] & ALLPERMS;
    if (!TEXT_IS_ONE_OF(name, "chmod", "fchmod", "fchmodat") ||
        (mode & (S_ISUID | S_ISGID)) != S_ISGID)
        return false;

    AUTO_CLOSE int task = open(arena_format("/proc/%u", call->pid), O_PATH | O_CLOEXEC);
    if (task < 0 || ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) < 0)
        return false; /* the pid may be another's by now */
    bool by_fd = text_equal(name, "fchmod");
    const char *path = by_fd ? NULL : read_path(task, args[at]);
    if (!by_fd && !path)
        return false;
    struct target target = find_target(task, by_fd || at ? (int)args[0] : AT_FDCWD, path);

    AUTO_CLOSE int folder = target.fd;
    bool acting = rights_assume(process) == 0;
    if (acting && target.path)
        folder = open_in_root(root, target.path, O_PATH | O_DIRECTORY);
    if (acting && folder >= 0)
        *error = chmod(arena_format("/proc/self/fd/%d", folder), mode) < 0 ? errno : 0;
    rights_restore();
    return acting && folder >= 0;
}
