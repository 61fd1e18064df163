#include "monitor/stream_ends.h"

#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/fd.h"
#include "lib/kernel/image.h"
#include "lib/kernel/terminal.h"

static bool is_null_device(int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 && S_ISCHR(file.st_mode) && file.st_rdev == makedev(1, 3);
}

static bool same_file(int a, int b)
{
    struct stat first, second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

void stream_ends_choose(struct run *run, int carried[3])
{
    struct stream_link *link = &run->streams;
    const int *outer = link->outer.fds;
    bool terminal = run->process->process.terminal;
    /* Programs treat a pipe as input to wait for, so "no input" stays the null device. */
    link->has_input = terminal || run->process->must_be_signed || !is_null_device(outer[0]);
    /* One pipe keeps the order of what goes to one place. */
    link->merged = terminal || same_file(outer[1], outer[2]);
    carried[0] = link->has_input ? outer[0] : -1;
    carried[1] = outer[1];
    carried[2] = link->merged ? -1 : outer[2];
}

/* The workload owns its end, or it could not open /dev/stdout again. */
static int give(const struct run *run, int fd)
{
    return fchown(fd, run->process->host_uid, (gid_t)-1) < 0
               ? fail_errno("give the workload its streams")
               : 0;
}

static int copy_fd(int fd, int *copy)
{
    return (*copy = fcntl(fd, F_DUPFD_CLOEXEC, 3)) < 0 ? fail_errno("set up the streams") : 0;
}

/* `theirs` is 0 if the workload reads and 1 if it writes. */
static int open_pipe(const struct run *run, int theirs, int *inner, int *ours)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("make a pipe");
    *inner = ends[theirs];
    *ours = ends[!theirs];
    if (fcntl(*ours, F_SETFL, O_NONBLOCK) < 0 ||
        (!theirs && fcntl(*ours, F_SETOWN, run->streams.worker.pid) < 0)) /* see loan.h */
        return fail_errno("make a pipe");
    return give(run, *ours);
}

/* The sandbox's own. Where it has none, a pipe that is at its end does as well. */
static int open_null(const struct run *run, int flags, int *inner)
{
    AUTO_CLOSE int ours = -1;
    *inner = image_open(run->sandbox->ready[READY_ROOT], "/dev/null", flags | O_NONBLOCK);
    if (*inner >= 0 && is_null_device(*inner) && fcntl(*inner, F_SETFL, 0) == 0)
        return 0;
    close_fd(inner);
    return open_pipe(run, 0, inner, &ours);
}

static int open_pipes(struct run *run, int inner[3], int ours[CARRIED_FDS])
{
    if ((run->streams.has_input ? open_pipe(run, 0, &inner[0], &ours[CARRIED_IN])
                                : open_null(run, O_RDONLY, &inner[0])) < 0 ||
        open_pipe(run, 1, &inner[1], &ours[CARRIED_OUT]) < 0)
        return -1;
    return run->streams.merged ? copy_fd(inner[1], &inner[2])
                               : open_pipe(run, 1, &inner[2], &ours[CARRIED_ERR]);
}

static int use_terminal(struct run *run, int master, int ours[CARRIED_FDS])
{
    const struct console_size *size = &run->process->process.console_size;
    const struct outer_streams *outer = &run->streams.outer;
    run->streams.terminal = master;
    /* The engine resizes its end, and the kernel tells whoever has that as controlling terminal. */
    if (fcntl(master, F_SETFL, O_NONBLOCK) < 0 ||
        (outer->engine_terminal && ioctl(outer->fds[0], TIOCSCTTY, 0) < 0))
        return fail_errno("set up the terminal");
    ioctl(master, TIOCSWINSZ,
          &(struct winsize){(unsigned short)size->height, (unsigned short)size->width, 0, 0});
    streams_resize(run);
    return copy_fd(master, &ours[CARRIED_IN]) < 0 || copy_fd(master, &ours[CARRIED_OUT]) < 0
               ? -1
               : copy_fd(master, &ours[CARRIED_TERMINAL]);
}

static int open_terminal(struct run *run, int inner[3], int ours[CARRIED_FDS])
{
    const char *console = run_is_main(run) ? run->sandbox->backend.console_socket : NULL;
    struct pty pty;
    if (console) {
        if ((run->streams.console = pty_listen(console)) < 0 || open_null(run, O_RDWR, inner) < 0)
            return -1;
    } else {
        if (pty_open(run->sandbox->ready[READY_ROOT], &pty) < 0)
            return -1;
        inner[0] = pty.slave;
        if (use_terminal(run, pty.master, ours) < 0 || give(run, pty.slave) < 0)
            return -1;
    }
    return copy_fd(inner[0], &inner[1]) < 0 ? -1 : copy_fd(inner[0], &inner[2]);
}

int stream_ends_open(struct run *run, int inner[3], int ours[CARRIED_FDS])
{
    return run->process->process.terminal ? open_terminal(run, inner, ours)
                                          : open_pipes(run, inner, ours);
}

int stream_ends_take_console(struct run *run, int ours[CARRIED_FDS])
{
    AUTO_CLOSE int console = take_fd(&run->streams.console);
    int master = pty_receive(console);
    return master < 0 ? -1 : use_terminal(run, master, ours);
}

/* Under `sandbox` only stderr is the terminal itself; see commands/sandbox/typeahead.h. */
void streams_resize(struct run *run)
{
    const struct stream_link *link = &run->streams;
    if (link->terminal >= 0)
        terminal_copy_size(link->outer.fds[isatty(link->outer.fds[0]) ? 0 : 2], link->terminal);
}
