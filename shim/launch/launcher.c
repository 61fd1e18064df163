#include "launch/launcher.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/channel.h"
#include "base/fd.h"
#include "base/process.h"

enum {
    LAUNCHER_JOB = 1 /* fds: the job's channel */
};

static struct buffer jobs; /* the pid of each that is not yet reaped */

/* Monitors outlive their jobs by a moment, and are reaped here as well. */
static void reap(int flags)
{
    pid_t *pids = (pid_t *)jobs.data;
    for (pid_t ended; (flags || jobs.size) && (ended = waitpid(-1, NULL, flags)) > 0;)
        for (size_t i = 0, count = jobs.size / sizeof *pids; i < count; i++)
            if (pids[i] == ended) {
                pids[i] = pids[--count];
                buffer_resize(&jobs, count * sizeof *pids);
            }
}

static void start_job(launcher_job *job, const void *owner, int channel)
{
    pid_t pid = fork();
    if (pid == 0) {
        if (close_others(3, &channel, 1) == 0)
            job(owner, channel);
        _exit(0);
    }
    if (pid > 0) {
        buffer_add(&jobs, &pid, sizeof pid);
        return;
    }
    error_set(errno, "start the job");
    channel_send_failure(channel);
}

static _Noreturn void serve(launcher_job *job, const void *owner, int channel)
{
    if (close_others(3, &channel, 1) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        _exit(1);
    struct pollfd events[] = {{channel, POLLIN, 0}, {signals_capture(), POLLIN, 0}};
    while (events[1].fd >= 0 && poll(events, COUNT_OF(events), -1) > 0) {
        struct message order;
        if (events[1].revents && signals_next(events[1].fd) == SIGCHLD)
            reap(WNOHANG);
        if (!events[0].revents)
            continue;
        if (channel_expect(channel, LAUNCHER_JOB, &order) < 0)
            break;
        start_job(job, owner, order.fds[0]);
        message_close_fds(&order);
    }
    for (size_t at = 0; at < jobs.size / sizeof(pid_t); at++)
        kill(((pid_t *)jobs.data)[at], SIGTERM);
    reap(0);
    _exit(0);
}

int launcher_start(launcher_job *job, const void *owner, struct launcher *out)
{
    int ends[2];
    if (channel_pair(ends) < 0)
        return -1;
    AUTO_CLOSE int near_end = ends[0], far_end = ends[1];
    if ((out->pid = fork()) == 0)
        serve(job, owner, far_end);
    out->channel = out->pid < 0 ? -1 : take_fd(&near_end);
    return out->pid < 0 ? fail_errno("start the launcher") : 0;
}

int launcher_submit(const struct launcher *launcher)
{
    int ends[2];
    if (channel_pair(ends) < 0)
        return -1;
    AUTO_CLOSE int near_end = ends[0], far_end = ends[1];
    if (channel_send(launcher->channel, LAUNCHER_JOB, NULL, 0, &far_end, 1) < 0)
        return fail_within("start the job");
    return take_fd(&near_end);
}

void launcher_stop(struct launcher *launcher)
{
    close_fd(&launcher->channel);
    waitpid(launcher->pid, NULL, 0);
}
