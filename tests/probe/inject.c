/*
 * Makes one system call of one process fail with EIO, or lists the calls that there are to choose.
 * Usage: inject LOG PROCESS NUMBER NTH COMMAND...
 *
 * PROCESS is a line of descent: "0" is the command, "0.2" its second child. The NTH call NUMBER of
 * that process fails, and is written to LOG. With the PROCESS "all", every call is written instead.
 * A child is followed until it executes another program.
 *
 * strace counts calls in each process but cannot choose one process, so with it a child's first
 * openat is never reached: the command's own first openat fails before.
 */
#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_TRACEES = 256,
    SYSCALL_STOP = SIGTRAP | 0x80,
    OPTIONS = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
              PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC,
};

struct tracee {
    pid_t pid;
    char name[64]; /* empty until its parent has reported it */
    int children;
    bool held;
};

static struct tracee tracees[MAX_TRACEES];
static const char *chosen;
static unsigned long number, nth;
static FILE *log_file;

static struct tracee *find(pid_t pid)
{
    for (struct tracee *tracee = tracees; tracee < tracees + MAX_TRACEES; tracee++) {
        if (!tracee->pid)
            tracee->pid = pid;
        if (tracee->pid == pid)
            return tracee;
    }
    abort();
}

static bool is_listing(void)
{
    return strcmp(chosen, "all") == 0;
}

static void resume(const struct tracee *tracee, long signal)
{
    bool stepped = is_listing() || strcmp(chosen, tracee->name) == 0;
    ptrace(stepped ? PTRACE_SYSCALL : PTRACE_CONT, tracee->pid, 0L, signal);
}

/* The kernel skips the call -1, and leaves the result as it finds it. */
static void make_fail(pid_t pid)
{
    struct user_regs_struct registers;
    struct iovec all = {&registers, sizeof registers};
    if (ptrace(PTRACE_GETREGSET, pid, (long)NT_PRSTATUS, &all) < 0)
        exit(1);
#ifdef __aarch64__
    ptrace(PTRACE_SETREGSET, pid, (long)NT_ARM_SYSTEM_CALL, &(struct iovec){&(int){-1}, 4});
    registers.regs[0] = (unsigned long long)-EIO;
#else
    registers.orig_rax = (unsigned long long)-1;
    registers.rax = (unsigned long long)-EIO;
#endif
    if (ptrace(PTRACE_SETREGSET, pid, (long)NT_PRSTATUS, &all) < 0)
        exit(1);
}

static void on_call(const struct tracee *tracee)
{
    struct __ptrace_syscall_info call = {0};
    ptrace(PTRACE_GET_SYSCALL_INFO, tracee->pid, sizeof call, &call);
    if (call.op != PTRACE_SYSCALL_INFO_ENTRY ||
        (!is_listing() && (call.entry.nr != number || --nth)))
        return;
    fprintf(log_file, "%s %lu\n", tracee->name, (unsigned long)call.entry.nr);
    if (is_listing())
        return;
    make_fail(tracee->pid);
    exit(0); /* which lets them all run on */
}

static void on_fork(struct tracee *parent)
{
    unsigned long pid = 0;
    char name[sizeof parent->name];
    ptrace(PTRACE_GETEVENTMSG, parent->pid, 0L, &pid);
    struct tracee *child = find((pid_t)pid);
    snprintf(name, sizeof name, "%.50s.%d", parent->name, ++parent->children);
    memcpy(child->name, name, sizeof name);
    if (child->held)
        resume(child, 0);
}

static void on_stop(struct tracee *tracee, int status)
{
    int event = status >> 16;
    int signal = WSTOPSIG(status);
    if (!tracee->name[0]) {
        tracee->held = true;
        return;
    }
    if (event == PTRACE_EVENT_EXEC && tracee != tracees) {
        ptrace(PTRACE_DETACH, tracee->pid, 0L, 0L);
        return;
    }
    if (event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK || event == PTRACE_EVENT_CLONE)
        on_fork(tracee);
    if (signal == SYSCALL_STOP)
        on_call(tracee);
    resume(tracee, event || signal == SYSCALL_STOP ? 0 : signal);
}

static int trace(pid_t command, const char *log_path, int attached)
{
    tracees[0] = (struct tracee){.pid = command, .name = "0"};
    log_file = fopen(log_path, "we");
    if (!log_file || ptrace(PTRACE_SEIZE, command, 0L, (long)OPTIONS) < 0 ||
        write(attached, "", 1) != 1) {
        perror("inject");
        return 1;
    }
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, __WALL)) > 0;)
        if (WIFSTOPPED(status))
            on_stop(find(pid), status);
    return 0;
}

/* The tracer is the child, so that the caller waits for the command itself. */
int main(int argc, char **argv)
{
    int attached[2];
    char byte;
    pid_t command = getpid();
    if (argc < 6 || pipe(attached) < 0)
        return 2;
    chosen = argv[2];
    number = strtoul(argv[3], NULL, 10);
    nth = strtoul(argv[4], NULL, 10);
    if (fork() == 0)
        return trace(command, argv[1], attached[1]);
    close(attached[1]);
    if (read(attached[0], &byte, 1) != 1)
        return 2;
    close(attached[0]);
    execv(argv[5], argv + 5);
    return 2;
}
