#include "base/process.h"

#include <linux/sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"

pid_t process_fork(uint64_t flags, int cgroup, int *pidfd)
{
    struct clone_args args = {
        .flags = flags | (pidfd ? CLONE_PIDFD : 0) | (cgroup >= 0 ? CLONE_INTO_CGROUP : 0),
        .pidfd = (uintptr_t)pidfd,
        .exit_signal = flags & CLONE_PARENT ? 0 : SIGCHLD, /* a sibling inherits ours */
        .cgroup = cgroup >= 0 ? (uint64_t)cgroup : 0,
    };
    return (pid_t)syscall(SYS_clone3, &args, sizeof args);
}

static struct {
    void *memory;
    size_t size;
} trusted[8];

void *shared_memory(size_t size)
{
    size_t slot = 0;
    while (trusted[slot].memory)
        if (++slot == COUNT_OF(trusted))
            abort();
    trusted[slot].size = size;
    return trusted[slot].memory = shared_memory_for_workers(size);
}

void shared_memory_keep(const void *memory)
{
    for (size_t i = 0; i < COUNT_OF(trusted); i++)
        if (trusted[i].memory == memory)
            trusted[i].memory = NULL;
}

void shared_memory_free(void *memory, size_t size)
{
    shared_memory_keep(memory);
    if (memory && munmap(memory, size) < 0)
        abort();
}

void shared_memory_drop_trusted(void)
{
    for (size_t i = 0; i < COUNT_OF(trusted); i++)
        shared_memory_free(trusted[i].memory, trusted[i].size);
}

void *shared_memory_for_workers(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory != MAP_FAILED)
        return memory;
    error_set(errno, "map shared memory");
    return NULL;
}

int process_open(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

int process_signal(int pidfd, int signal)
{
    return (int)syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0);
}

bool process_ended(int pidfd, int timeout_ms)
{
    return fd_wait(pidfd, timeout_ms);
}

int process_start_time(pid_t pid, uint64_t *ticks)
{
    enum {
        FIELDS_FROM_NAME_TO_START_TIME = 20
    };
    AUTO_BUFFER struct buffer stat = {0};
    if (read_file(AT_FDCWD, arena_format("/proc/%d/stat", pid), 4096, &stat) < 0)
        return -1;
    const char *at = strrchr(stat.data, ')');
    for (int i = 0; at && i < FIELDS_FROM_NAME_TO_START_TIME; i++)
        at = strchr(at + 1, ' ');
    if (!at)
        return fail("cannot read the start time of process %d", pid);
    *ticks = strtoull(at, NULL, 10);
    return 0;
}

int process_exit_code(int status)
{
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int signals_capture(void)
{
    sigset_t all;
    sigfillset(&all);
    int fd = sigprocmask(SIG_SETMASK, &all, NULL) < 0
                 ? -1
                 : signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
    return fd < 0 ? fail_errno("capture signals") : fd;
}

int signals_next(int signalfd)
{
    struct signalfd_siginfo info;
    return read(signalfd, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}

void signals_reset(void)
{
    sigset_t none;
    for (int number = 1; number < 32; number++)
        signal(number, SIG_DFL);
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}
