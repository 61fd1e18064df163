#include "launch/init/parent.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/amounts.h"
#include "base/fd.h"
#include "base/process.h"
#include "launch/init/sync.h"

enum {
    KILLED = 128 + SIGKILL
};

const struct call_list parent_calls = {"getrusage kill signalfd4 wait4", NULL, NULL};

void parent_abort(int channel)
{
    channel_send_failure(channel);
    _exit(1);
}

/* No workload runs unwatched. When init exits, the kernel ends all in its PID namespace. */
static _Noreturn void abandon(const struct parent *parent, pid_t workload)
{
    if (workload > 0)
        kill(workload, SIGKILL);
    if (parent->workload.entry.cgroups)
        cgroup_signal(parent->workload.entry.cgroups, SIGKILL, 0);
    _exit(KILLED);
}

static void exit_if_done(const struct message *message)
{
    int32_t code;
    if (message->type == SYNC_DONE && message_body(message, &code, sizeof code) == 0)
        _exit(code);
}

static pid_t start(struct parent *parent)
{
    struct message order;
    if (channel_receive(parent->channel, &order) < 0)
        abandon(parent, 0);
    exit_if_done(&order);
    if (order.type != SYNC_PREPARE)
        abandon(parent, 0);

    struct workload *workload = &parent->workload;
    workload->program = arena_text(order.body);
    workload->streams = order.fds;
    while (workload->stream_count < MESSAGE_MAX_FDS && order.fds[workload->stream_count] >= 0)
        workload->stream_count++;

    int listener = -1;
    if (parent->before_start && parent->before_start(parent) < 0)
        parent_abort(parent->channel);
    pid_t pid = workload_spawn(workload, &parent->channel, &listener);
    workload->streams = NULL;
    /* The kernel limits each user's descriptors in flight, so this goes before init changes user.
     */
    if (pid > 0 &&
        channel_send(parent->channel, SYNC_LISTENER, NULL, 0, &listener, listener >= 0) < 0) {
        channel_send_failure(parent->channel);
        abandon(parent, pid);
    }
    close_fd(&listener);
    if (pid > 0 && parent->after_start)
        pid = parent->after_start(parent, pid);
    if (pid < 0 || channel_say(parent->channel, SYNC_STARTED) < 0) {
        channel_send_failure(parent->channel);
        abandon(parent, pid);
    }
    return pid;
}

static uint64_t in_ms(struct timeval time)
{
    return (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_usec / 1000;
}

/* Bytes given to write calls, by it and all that it has reaped. Init cannot read this. */
static uint64_t bytes_by_calls(void)
{
    AUTO_BUFFER struct buffer io = {0};
    const char *line =
        read_file(AT_FDCWD, "/proc/self/io", 4096, &io) < 0 ? NULL : strstr(io.data, "wchar:");
    return line ? strtoull(line + strlen("wchar:"), NULL, 10) : 0;
}

static void report_exit(const struct parent *parent, int status)
{
    if (parent->reaps_all && getpid() == 1 && kill(-1, SIGKILL) == 0)
        while (wait(NULL) > 0)
            continue;
    struct rusage used = {0};
    getrusage(RUSAGE_CHILDREN, &used);
    struct exit_report report = {
        .status = status,
        .cpu_ms = in_ms(used.ru_utime) + in_ms(used.ru_stime),
        .system_ms = in_ms(used.ru_stime),
        .memory_peak_bytes = (uint64_t)used.ru_maxrss * 1024,
        .written_bytes = clamp((uint64_t)used.ru_oublock * 512,
                               parent->workload.entry.cgroups ? bytes_by_calls() : 0, UINT64_MAX),
    };
    if (channel_send(parent->channel, SYNC_EXITED, &report, sizeof report, NULL, 0) < 0)
        abandon(parent, 0);
}

/* Returns the workload's pid, or 0 once it has been reaped and so may be another's. */
static pid_t reap(const struct parent *parent, pid_t workload)
{
    int status;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (ended == workload) {
            report_exit(parent, status);
            workload = 0;
        }
    }
    return workload;
}

static void pass_on(const struct parent *parent, pid_t workload, struct signal_order order)
{
    if (workload &&
        (!parent->send_signal || order.signal == SIGKILL || parent->send_signal(parent, order) < 0))
        kill(order.to_group ? -workload : workload, order.signal);
}

static void obey(const struct parent *parent, pid_t workload)
{
    struct message message;
    struct signal_order order;
    if (channel_receive(parent->channel, &message) < 0)
        abandon(parent, workload);
    exit_if_done(&message);
    if (message.type != SYNC_SIGNAL || message_body(&message, &order, sizeof order) < 0)
        abandon(parent, workload);
    pass_on(parent, workload, order);
}

/* An engine signals an exec through its parent. The monitor notes that, and sends it back. */
static void tell_of_signal(const struct parent *parent, int32_t signal)
{
    if (signal != SIGPIPE && signal != SIGTSTP)
        (void)channel_send(parent->channel, SYNC_SIGNALLED, &signal, sizeof signal, NULL, 0);
}

void parent_serve(struct parent *parent)
{
    pid_t workload = start(parent);
    struct pollfd events[] = {{signals_capture(), POLLIN, 0}, {parent->channel, POLLIN, 0}};
    for (;;) {
        if (events[0].fd < 0 || (poll(events, COUNT_OF(events), -1) < 0 && errno != EINTR))
            abandon(parent, workload);
        int signal = events[0].revents ? signals_next(events[0].fd) : 0;
        if (signal == SIGCHLD)
            workload = reap(parent, workload);
        else if (signal && parent->workload.entry.cgroups)
            tell_of_signal(parent, signal);
        else if (signal)
            pass_on(parent, workload, (struct signal_order){signal, false});
        if (events[1].revents)
            obey(parent, workload);
    }
}
