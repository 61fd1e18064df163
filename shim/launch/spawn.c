#include "launch/spawn.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/process.h"
#include "lib/kernel/creds.h"
#include "lib/kernel/namespaces.h"

static pid_t fork_into(const struct spec *spec, uint64_t flags, int born_in, int *pidfd)
{
    flags |= (uint64_t)(namespaces_to_make(spec) & (CLONE_NEWUSER | CLONE_NEWPID));
    creds_charge_to(flags & CLONE_NEWUSER ? spec->own_uids.owner : 0);
    pid_t pid = process_fork(flags, born_in, pidfd);
    if (pid != 0)
        creds_stop_charging();
    if (pid < 0 && geteuid() != 0)
        return fail_errno(NO_USER_NAMESPACES);
    return pid < 0 ? fail_errno("make the sandbox's first process") : pid;
}

static pid_t pid_of(int pidfd)
{
    AUTO_BUFFER struct buffer info = {0};
    if (read_file(AT_FDCWD, arena_format("/proc/self/fdinfo/%d", pidfd), 4096, &info) < 0)
        return -1;
    const char *line = strstr(info.data, "\nPid:");
    long pid = line ? strtol(line + strlen("\nPid:"), NULL, 10) : -1;
    return pid > 0 ? (pid_t)pid : fail("cannot learn init's pid");
}

struct spawn_report {
    int pidfd;
    char failure[ERROR_MAX];
};

/* A go-between joins what must be joined first, which the caller could not undo, and forks init as
 * its own sibling. It shares the caller's descriptors, so init's pidfd lands there. */
static pid_t fork_through_helper(const struct spec *spec, int born_in, struct spawn_report *report)
{
    pid_t helper = process_fork(CLONE_FILES | CLONE_VFORK, -1, NULL);
    if (helper < 0)
        return fail_errno("fork");
    if (helper == 0) {
        pid_t init =
            namespaces_join(spec) < 0 ? -1 : fork_into(spec, CLONE_PARENT, born_in, &report->pidfd);
        if (init == 0)
            return 0;
        snprintf(report->failure, sizeof report->failure, "%s", error_text());
        _exit(0);
    }
    waitpid(helper, NULL, 0);
    return report->pidfd < 0 ? fail("%s", report->failure) : pid_of(report->pidfd);
}

pid_t spawn_init(const struct spec *spec, int enclosure, int born_in, int *pidfd)
{
    if (enclosure < 0 && namespaces_wanted(spec) == namespaces_to_make(spec))
        return fork_into(spec, 0, born_in, pidfd);

    struct spawn_report *report = shared_memory(sizeof *report);
    AUTO_CLOSE int self = process_open(getpid());
    if (!report || self < 0 || (enclosure >= 0 && setns(enclosure, CLONE_NEWPID) < 0))
        return fail_errno("prepare the sandbox's first process");
    *report = (struct spawn_report){-1, "a process of the runtime ended unexpectedly"};
    pid_t pid = fork_through_helper(spec, born_in, report);
    *pidfd = report->pidfd;
    shared_memory_free(report, sizeof *report);
    if (pid != 0 && enclosure >= 0 && setns(self, CLONE_NEWPID) < 0)
        return fail_errno("return to the runtime's PID namespace");
    return pid;
}
