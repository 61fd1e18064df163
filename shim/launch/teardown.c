/* The one way that a sandbox is taken down. */
#include <signal.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/walk.h"
#include "launch/init/hooks.h"
#include "launch/launch.h"
#include "lib/state/control.h"
#include "monitor/records.h"

enum {
    MONITOR_PATIENCE_MS = 30000,
    INIT_PATIENCE_MS = 10000,
};

static bool lock_within(int marker, uint64_t patience_ms)
{
    uint64_t until = clock_monotonic_ms() + patience_ms;
    for (useconds_t pause = 100; flock(marker, LOCK_EX | LOCK_NB) < 0;
         pause += pause < 10000 ? pause : 0) {
        if (clock_monotonic_ms() > until)
            return false;
        usleep(pause);
    }
    return true;
}

static void end_process(struct known_process process)
{
    AUTO_CLOSE int pidfd = known_process_open(process);
    if (pidfd >= 0 && process_signal(pidfd, SIGKILL) == 0)
        process_ended(pidfd, INIT_PATIENCE_MS);
}

/* The answer is not awaited: a monitor that is stuck must not hold this up for good. */
static void ask_to_end(const struct state *state)
{
    struct kill_request request = {SIGKILL, true};
    AUTO_CLOSE int channel = channel_connect(state->dir, CONTROL_SOCKET);
    if (channel >= 0)
        (void)channel_send(channel, CONTROL_KILL, &request, sizeof request, NULL, 0);
}

/* Waits for one process's monitor to write the exit record, or writes it in its place. */
static int settle(const struct state *state, const char *name)
{
    int64_t number = run_marker_number(name);
    AUTO_CLOSE int marker = number < 0 ? -1 : openat(state->dir, name, O_RDONLY | O_CLOEXEC);
    if (marker < 0)
        return 0;
    /* With the main monitor gone, no one else would thaw and end an exec. */
    if (number > 0)
        cgroup_signal(&state->cgroups, SIGKILL, 0);
    else
        ask_to_end(state);
    if (!lock_within(marker, MONITOR_PATIENCE_MS))
        end_process(state->monitor);
    if (run_marker_is_started(marker) &&
        record_lost_exit(&state->audit, state->id, (unsigned)number) < 0)
        return -1;
    run_marker_clear(state->dir, (unsigned)number, &marker);
    return 0;
}

static enum walk_next settle_entry(void *state, const struct walk_entry *entry)
{
    return settle(state, entry->name) < 0 ? WALK_FAIL : WALK_SKIP;
}

static int end_processes(struct state *state)
{
    /* The main process first: until it has ended, another exec may begin. */
    bool settled = settle(state, run_marker_name(0)) == 0 &&
                   walk_tree(state->dir, 0, settle_entry, state) == 0;
    /* Also if the log is full: after `sandbox`, no engine comes to try again. */
    struct failure unsettled = failure_now();
    if (cgroup_remove(&state->cgroups) < 0)
        return -1;
    if (!cgroup_exists(&state->cgroups))
        end_process(state->init);
    failure_restore(&unsettled);
    return settled ? 0 : -1;
}

int teardown(struct state *state)
{
    if (!state->bundle)
        return state_remove(state);
    bool was_created = state->init.pid;
    const char *swept = "";
    if (end_processes(state) < 0 ||
        sweeper_finish(state->dir, state->id, &state->audit, &swept) < 0)
        return -1;
    if (*swept)
        print_notice(swept);
    if (state->rootfs_mounted_on_host && state->rootfs)
        umount2(state->rootfs, MNT_DETACH | UMOUNT_NOFOLLOW);
    /* Neither of these may keep a sandbox from being removed. */
    EACH(hook, state->poststop)
        if (hooks_run((hook_list){hook, 1}, HOOK_POSTSTOP, state, STATUS_STOPPED) < 0)
            print_notice(error_text());
    if (was_created && record_event(&state->audit, state->id, EVENT_DELETE) < 0)
        print_notice(error_text());
    return state_remove(state);
}
