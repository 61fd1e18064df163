/* Listing, signalling and freezing a group's processes. */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/process.h"
#include "lib/cgroup/folders.h"

enum {
    MAX_LIST_BYTES = 64 << 20, /* more than every pid there can be */
    PIDFDS_AT_ONCE = 256,
};

static int add_members(const char *folder, void *out)
{
    AUTO_BUFFER struct buffer list = {0};
    AUTO_CLOSE int fd = cgroup_folder_open(folder, "cgroup.procs", O_RDONLY);
    if (fd < 0 || read_all(fd, MAX_LIST_BYTES, &list) < 0) {
        /* It was removed meanwhile, or is threaded, and then its parent lists its processes. */
        if (errno == ENOENT || errno == ENODEV || errno == EOPNOTSUPP)
            return 0;
        return fail_errno("list the processes in %s", folder);
    }
    for (char *at = list.data, *end; at; at = end == at ? NULL : end) {
        /* A process outside our PID namespace shows as 0. */
        pid_t pid = (pid_t)strtol(at, &end, 10);
        if (pid > 0)
            *LIST_ADD((pid_list *)out) = pid;
    }
    return 0;
}

static int compare_pids(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

/* The list comes sorted. */
int cgroup_pids(const struct cgroups *cgroups, pid_list *out)
{
    const char *folder = folder_of_members(cgroups);
    *out = (pid_list){0};
    if (folder && folder_walk(folder, add_members, out) < 0)
        return -1;
    if (out->count)
        qsort(out->items, out->count, sizeof(pid_t), compare_pids);
    return 0;
}

static bool holds(pid_list sorted, pid_t pid)
{
    return sorted.count && bsearch(&pid, sorted.items, sorted.count, sizeof pid, compare_pids);
}

/*
 * Opens the processes, and only then checks that their pids are in the group. If a pid was reused
 * in between, the descriptor names a process that is gone. Returns how many it dealt with, which
 * is fewer than `count` when descriptors run short.
 */
static int signal_batch(const struct cgroups *cgroups, const pid_t *pids, size_t count, int signal)
{
    int pidfds[PIDFDS_AT_ONCE];
    size_t opened = 0;
    /* Held back for the listing: a file and a folder for each level. */
    int reserve[3];
    for (size_t i = 0; i < COUNT_OF(reserve); i++)
        reserve[i] = open("/", O_PATH | O_CLOEXEC);
    for (; opened < count && opened < COUNT_OF(pidfds); opened++)
        if ((pidfds[opened] = process_open(pids[opened])) < 0 && errno != ESRCH &&
            errno != EINVAL && errno != ENOENT)
            break;
    int result = opened ? 0 : fail_errno("signal process %d", pids[0]);
    for (size_t i = 0; i < COUNT_OF(reserve); i++)
        close_fd(&reserve[i]);

    struct arena_mark mark = arena_mark();
    pid_list members = {0};
    if (result == 0)
        result = cgroup_pids(cgroups, &members);
    for (size_t i = 0; i < opened; i++) {
        if (pidfds[i] >= 0 && holds(members, pids[i]) && process_signal(pidfds[i], signal) < 0 &&
            errno != ESRCH)
            result = fail_errno("signal process %d", pids[i]);
        close_fd(&pidfds[i]);
    }
    arena_release(mark);
    return result < 0 ? -1 : (int)opened;
}

/* Signals the members that are not in *seen, which becomes the list of all. Returns how many. */
static int signal_newcomers(const struct cgroups *cgroups, int signal, pid_t spare, pid_list *seen)
{
    pid_list members;
    pid_list targets = {0};
    if (cgroup_pids(cgroups, &members) < 0)
        return -1;
    EACH(pid, members)
        if (*pid != spare && !holds(*seen, *pid))
            *LIST_ADD(&targets) = *pid;
    *seen = members;
    for (size_t done = 0; done < targets.count;) {
        int count = signal_batch(cgroups, targets.items + done, targets.count - done, signal);
        if (count < 0)
            return -1;
        done += (size_t)count;
    }
    return (int)targets.count;
}

static int request_freeze(const struct cgroups *cgroups, bool frozen)
{
    const char *freezer = folder_v1(cgroups, "freezer");
    if (freezer)
        return folder_write(freezer, "freezer.state", frozen ? "FROZEN" : "THAWED");
    if (!cgroups->unified)
        return fail("this host has no freezer cgroup");
    return folder_write(cgroups->unified, "cgroup.freeze", frozen ? "1" : "0");
}

static int thaw_v1(const char *folder, void *unused)
{
    (void)unused;
    if (!folder_number(folder, "freezer.self_freezing", NULL))
        return 0;
    return folder_write(folder, "freezer.state", "THAWED") < 0 && errno != ENOENT ? -1 : 0;
}

/* On v1 a frozen process does not die, in whichever group below it was frozen. */
static int thaw_all(const struct cgroups *cgroups)
{
    const char *freezer = folder_v1(cgroups, "freezer");
    if (freezer)
        return folder_walk(freezer, thaw_v1, NULL);
    if (!folder_number(cgroups->unified, "cgroup.freeze", NULL))
        return 0;
    return request_freeze(cgroups, false);
}

/* Once freezing is asked for, a new process never runs, so the rounds end. There is no need to
 * wait for it, and without a freezer the rounds alone must do. */
static int kill_in_rounds(const struct cgroups *cgroups, pid_t spare)
{
    pid_list seen;
    if (cgroup_pids(cgroups, &seen) < 0)
        return -1;
    if (seen.count == (holds(seen, spare) ? 1 : 0))
        return 0;
    request_freeze(cgroups, true);
    seen = (pid_list){0};
    int killed;
    do
        killed = signal_newcomers(cgroups, SIGKILL, spare, &seen);
    while (killed > 0);
    return killed;
}

static int kill_all(const struct cgroups *cgroups, pid_t spare)
{
    AUTO_CLOSE int kill_file =
        spare ? -1 : cgroup_folder_open(cgroups->unified, "cgroup.kill", O_WRONLY);
    bool done = kill_file >= 0 && write_all(kill_file, "1", 1) == 0;
    int result = done ? 0 : kill_in_rounds(cgroups, spare);
    return thaw_all(cgroups) < 0 ? -1 : result;
}

int cgroup_signal(const struct cgroups *cgroups, int signal, pid_t spare)
{
    struct arena_mark mark = arena_mark();
    int result = signal == SIGKILL ? kill_all(cgroups, spare)
                                   : signal_newcomers(cgroups, signal, spare, &(pid_list){0});
    arena_release(mark);
    return result < 0 ? -1 : 0;
}

bool cgroup_is_frozen(const struct cgroups *cgroups)
{
    const char *freezer = folder_v1(cgroups, "freezer");
    struct folder_text state;
    if (freezer)
        return text_after(folder_read(freezer, "freezer.state", &state), "FROZEN");
    return folder_number(cgroups->unified, "cgroup.events", "frozen");
}

int cgroup_freeze(const struct cgroups *cgroups, bool frozen)
{
    if (!cgroup_exists(cgroups))
        return 0;
    uint64_t waited = 0;
    /* v1 misses a process that was in the middle of a call, until it is asked again. */
    do {
        if (request_freeze(cgroups, frozen) < 0)
            return -1;
        if (cgroup_is_frozen(cgroups) == frozen)
            return 0;
    } while (wait_a_little(&waited));
    if (!frozen)
        return fail("the sandbox stays frozen, because a cgroup above it is");
    request_freeze(cgroups, false);
    return fail("the sandbox's processes did not all freeze in time");
}
