#include "commands/attach.h"

#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "lib/kernel/terminal.h"

static int engine_terminal(const char *console_socket)
{
    struct pty pty;
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    if (pty_open(root, &pty) < 0)
        return -1;
    AUTO_CLOSE int master = pty.master;
    AUTO_CLOSE int slave = pty.slave;
    /* The workload's own terminal does the echoing and the line editing. */
    return terminal_make_raw(slave) < 0 || pty_send(console_socket, master) < 0 ? -1
                                                                                : take_fd(&slave);
}

/* Reading the terminal from a background job would take the shell's own input. */
static bool is_background_terminal(int fd)
{
    pid_t foreground = tcgetpgrp(fd);
    return foreground > 0 && foreground != getpgrp();
}

int attach_streams(bool terminal, const char *console_socket, unsigned preserved,
                   struct outer_streams *out)
{
    *out =
        (struct outer_streams){.count = 3 + (size_t)preserved, .engine_terminal = console_socket};
    if (out->count > COUNT_OF(out->fds))
        return fail("--preserve-fds takes at most %zu", COUNT_OF(out->fds) - 3);
    if (console_socket && !terminal)
        return fail("--console-socket needs a process with a terminal");
    for (int fd = 3; fd < (int)out->count; fd++)
        if (fcntl(fd, F_GETFD) != 0)
            return fail("--preserve-fds: descriptor %d was not passed", fd);

    AUTO_CLOSE int slave = console_socket ? engine_terminal(console_socket) : -1;
    AUTO_CLOSE int null =
        !console_socket && is_background_terminal(0) ? open("/dev/null", O_RDONLY | O_CLOEXEC) : -1;
    if (console_socket && slave < 0)
        return -1;
    memset(out->fds, -1, sizeof out->fds);
    for (int fd = 0; fd < (int)out->count; fd++) {
        int from = slave >= 0 && fd < 3 ? slave : null >= 0 && fd == 0 ? null : fd;
        if ((out->fds[fd] = fcntl(from, F_DUPFD_CLOEXEC, (int)out->count)) < 0)
            return fail_errno("copy descriptor %d", fd);
    }
    return terminal && !console_socket && null < 0 && isatty(0) ? terminal_borrow(0) : 0;
}

int write_pid_file(const char *path, pid_t pid)
{
    const char *digits =
        arena_format("%d", pid); /* with no newline, which containerd cannot read */
    return path ? replace_file(AT_FDCWD, path, digits, strlen(digits), 0644) : 0;
}
