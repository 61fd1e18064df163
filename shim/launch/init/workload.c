#include "launch/init/workload.h"

#include <linux/keyctl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/process.h"
#include "launch/init/sync.h"
#include "lib/kernel/creds.h"
#include "lib/kernel/landlock.h"
#include "lib/kernel/namespaces.h"

/* Shared with the parent. The workload cannot write here: execve unmaps it first. */
struct start_report {
    int listener;
    struct start_order {
        uint32_t type; /* 0 until it has come */
        int32_t exit_code;
    } order;
    struct failure failure;
};

struct child {
    const struct workload *workload;
    const struct process *process;
    int channel;
    struct start_report *report;
};

static int join_cgroups(const struct child *child)
{
    const struct cgroups *cgroups = child->workload->entry.cgroups;
    return cgroups ? cgroup_join(cgroups) : 0;
}

static int set_priorities(const struct child *child)
{
    enum {
        IOPRIO_WHO_PROCESS = 1
    };
    const struct process *process = child->process;
    const struct scheduler *asked = &process->scheduler;
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } scheduling = {sizeof scheduling, asked->policy,  asked->flags,    (int32_t)asked->nice,
                    asked->priority,   asked->runtime, asked->deadline, asked->period};
    if (asked->set && syscall(SYS_sched_setattr, 0, &scheduling, 0) < 0)
        return fail_errno("set the scheduler");
    if (process->io_priority.set &&
        syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0, process->io_priority.value) < 0)
        return fail_errno("set the I/O priority");
    if (!process->oom_score_adj.set)
        return 0;
    return proc_write(child->workload->proc, "self/oom_score_adj",
                      arena_format("%lld", (long long)process->oom_score_adj.value));
}

static int set_labels(const struct child *child)
{
    return labels_apply(child->workload->proc, child->workload->labels);
}

static int join_namespaces(const struct child *child)
{
    const struct workload *workload = child->workload;
    const struct way_in *entry = &workload->entry;
    if (workload->network >= 0 && setns(workload->network, CLONE_NEWNET) < 0)
        return fail_errno("enter the sealed network");
    if (!entry->cgroups)
        return 0;
    /* It was born in the PID namespace, and init's network may be the engine's. */
    int rest = entry->namespaces & ~CLONE_NEWPID & ~(workload->network < 0 ? 0 : CLONE_NEWNET);
    if ((rest && setns(entry->init, rest) < 0) ||
        (entry->root >= 0 && (fchdir(entry->root) < 0 || chroot(".") < 0)))
        return fail_errno("enter the sandbox");
    return 0;
}

static int leave_session(const struct child *child)
{
    if (setsid() < 0)
        return fail_errno("start a session");
    /* Otherwise the workload would hold the caller's keys. A kernel with no keyrings has none. */
    if (child->workload->new_keyring &&
        syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 && errno != ENOSYS)
        return fail_errno("make a session keyring");
    return 0;
}

static int set_streams(const struct child *child)
{
    int count = (int)child->workload->stream_count;
    int moved[MESSAGE_MAX_FDS];
    for (int fd = 0; fd < count; fd++)
        if ((moved[fd] = fcntl(child->workload->streams[fd], F_DUPFD_CLOEXEC, count)) < 0)
            return fail_errno("set up the streams");
    for (int fd = 0; fd < count; fd++)
        if (dup2(moved[fd], fd) < 0)
            return fail_errno("set up the streams");
    if (child->process->terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)
        return fail_errno("take the terminal");
    /* Closed now and not at execve, so that no path through /proc/self/fd can lead to the host. */
    return close_others(count, (const int[]){child->channel, child->workload->users}, 2);
}

static int enter_working_directory(const struct child *child)
{
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    AUTO_CLOSE int folder =
        root < 0 ? -1 : open_in_root(root, child->process->cwd, O_PATH | O_DIRECTORY);
    if (folder < 0 || fchdir(folder) < 0)
        return fail_errno("enter the working directory %s", child->process->cwd);
    return 0;
}

static int set_limits(const struct child *child)
{
    const struct process *process = child->process;
    umask(process->user.umask.set ? (mode_t)process->user.umask.value : 022);
    EACH(limit, process->rlimits)
        if (setrlimit(limit->resource, &(struct rlimit){limit->soft, limit->hard}) < 0)
            return fail_errno("set %s", rlimit_name(limit->resource));
    return 0;
}

static int join_user_namespace(const struct child *child)
{
    int users = child->workload->users;
    return users >= 0 && setns(users, CLONE_NEWUSER) < 0 ? fail_errno("enter the user namespace")
                                                         : 0;
}

static int reset_signals(const struct child *child)
{
    (void)child;
    signals_reset();
    return 0;
}

static int load_filter(const struct child *child)
{
    return filter_load(child->workload->filter, &child->report->listener);
}

static int drop_privileges_and_filter(const struct child *child)
{
    /* Without no_new_privs, which only `unconfined` allows, loading takes the privileges. */
    if (!child->process->no_new_privileges)
        return load_filter(child) < 0 ? -1 : creds_assume(child->process);
    if (creds_assume(child->process) < 0 ||
        (child->workload->closes_outside_sockets && landlock_close_outside_sockets() < 0))
        return -1;
    return load_filter(child);
}

/* A plain read, as the filter is in force and no workload can do without that call. */
static int await_go(const struct child *child)
{
    struct start_report *report = child->report;
    struct start_order order = report->order;
    if (!order.type && read(child->channel, &order, sizeof order) < 0)
        return fail_errno("wait for the start");
    report->order = order;
    return report->order.type == SYNC_GO ? 0 : fail("the start was called off");
}

static int execute(const struct child *child)
{
    const struct process *process = child->process;
    execve(child->workload->program, (char *const *)process->args.items,
           (char *const *)process->env.items);
    return fail_program(child->workload->program, "");
}

static int (*const steps[])(const struct child *) = {
    join_cgroups,               /* an exec's; the main process is born inside */
    set_priorities,             /* through the host's /proc */
    set_labels,                 /* likewise */
    join_namespaces,            /* the sealed network, and for an exec the rest */
    leave_session,              /* and the caller's keyring */
    set_streams,                /* from here on nothing of the host's is open */
    enter_working_directory,    /* through no magic link */
    set_limits,                 /* while it may still raise them */
    join_user_namespace,        /* which ends its rights over all the other namespaces */
    reset_signals,              /* none blocked or ignored */
    drop_privileges_and_filter, /* last: the filter would refuse the steps above */
    await_go,                   /* the start is logged first */
    execute,                    /* does not return */
};

static _Noreturn void become_workload(const struct child *child)
{
    for (size_t i = 0; i < COUNT_OF(steps) && steps[i](child) == 0; i++)
        continue;
    child->report->failure = failure_now();
    await_go(child); /* a failure is the answer to `start`, so it waits for that */
    _exit(1);
}

pid_t workload_spawn(const struct workload *workload, int *channel, int *listener)
{
    struct start_report *report = shared_memory(sizeof *report);
    int moved = fcntl(*channel, F_DUPFD_CLOEXEC, (int)workload->stream_count);
    if (!report || moved < 0)
        return fail_errno("prepare the workload");
    *channel = moved;
    report->listener = -1;

    int born_in = workload->entry.cgroups ? workload->entry.born_in : -1;
    pid_t pid = process_fork(CLONE_FILES | CLONE_VFORK, born_in, NULL);
    if (pid == 0)
        become_workload(&(struct child){workload, workload->process, *channel, report});
    if (pid < 0)
        return fail_errno("start the workload");
    if (report->failure.text[0] || report->order.type != SYNC_GO) {
        waitpid(pid, NULL, 0);
        if (report->order.type == SYNC_DONE)
            _exit(report->order.exit_code);
        failure_restore(&report->failure);
        return report->failure.text[0] ? -1 : fail("the workload was killed before its start");
    }
    *listener = report->listener;
    shared_memory_free(report, sizeof *report);
    return close_others(0, (const int[]){*channel, *listener}, 2) < 0 ? -1 : pid;
}
