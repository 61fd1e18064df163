#include "workers/folders/sweep/sweeper.h"

#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/loop.h"
#include "base/process.h"
#include "lib/cgroup/pacing.h"
#include "workers/folders/sweep/sweep_note.h"

enum {
    SWEEPER_WATCHING = 1, /* on the channel */
    SWEEPER_SWEPT,        /* to whoever connects, which is the request; carries the notice */
};

enum {
    BATCH_MS = 10, /* the whole filesystem's events come here, so take them in batches */
    EXIT_WAIT_MS = 10000,
    LAST_PID_FOR_INIT = 4,
    MAX_TRAPS = 10000, /* more would make the sweep, and so the run, take long */
};

struct sweeper {
    struct sweep sweep;
    struct watch channel, requests, events;
    size_t counted_at; /* how many links and FIFOs the sandbox had made at the last count */
    bool abandoned;
};

static void on_channel(void *owner, short events)
{
    (void)events;
    ((struct sweeper *)owner)->abandoned = true;
}

static void on_request(void *owner, short events)
{
    (void)events;
    struct sweeper *sweeper = owner;
    AUTO_CLOSE int request = accept4(sweeper->requests.fd, NULL, NULL, SOCK_CLOEXEC);
    if (request < 0)
        return;
    struct arena_mark mark = arena_mark();
    const char *notice = sweep_run(&sweeper->sweep) < 0 ? NULL : sweep_notice(&sweeper->sweep);
    if (notice)
        channel_send(request, SWEEPER_SWEPT, notice, strlen(notice), NULL, 0);
    else
        channel_send_failure(request);
    arena_release(mark);
    sweeper->events.fd = sweeper->sweep.claims.group;
}

/* Most links are harmless, so it takes a walk to tell. One is made each time their number doubles.
 */
static void watch_for_flood(struct sweeper *sweeper)
{
    struct sweep *sweep = &sweeper->sweep;
    size_t traps = 0;
    if (sweep->claims.made.count <= 2 * sweeper->counted_at + MAX_TRAPS)
        return;
    sweeper->counted_at = sweep->claims.made.count;
    EACH(folder, sweep->folders)
        traps += folder->watched ? links_count_traps(sweep, folder) : 0;
    if (traps <= MAX_TRAPS || sweep->claims.group < 0)
        return;
    error_set(0, "it made over %d FIFOs and links that lead out of its shared folders", MAX_TRAPS);
    channel_send_failure(sweeper->channel.fd);
}

static void on_events(void *owner, short events)
{
    struct sweeper *sweeper = owner;
    claims_update(&sweeper->sweep.claims);
    watch_for_flood(sweeper);
    pacing_rest(0);
    sweeper->events.fd = sweeper->sweep.claims.group;
    sweeper->events.events = events ? 0 : POLLIN;
    sweeper->events.due_ms = events ? clock_monotonic_ms() + BATCH_MS : 0;
}

static void serve(struct sweeper *sweeper, int channel, int listener)
{
    sweeper->channel = (struct watch){channel, POLLIN, 0, on_channel, sweeper};
    sweeper->requests = (struct watch){listener, POLLIN, 0, on_request, sweeper};
    sweeper->events = (struct watch){sweeper->sweep.claims.group, POLLIN, 0, on_events, sweeper};
    struct loop loop = {0};
    loop_add(&loop, &sweeper->events);
    loop_add(&loop, &sweeper->requests);
    loop_add(&loop, &sweeper->channel);
    while (!sweeper->abandoned && loop_turn(&loop) == 0)
        continue;
}

/* Init is among the first few, and all the others end before it does. */
static bool await_init(void)
{
    for (pid_t pid = 2; pid <= LAST_PID_FOR_INIT; pid++) {
        AUTO_CLOSE int process = process_open(pid);
        if (process >= 0 && !process_ended(process, EXIT_WAIT_MS))
            return false;
    }
    return true;
}

/* Nothing may run after the last sweep, but init has time to exit with its own status. */
static void empty_enclosure(void)
{
    bool ended = await_init();
    kill(-1, SIGKILL); /* for PID 1, that is all the others in its namespace */
    if (!ended)
        await_init();
}

static int detach(int channel, int state_dir)
{
    sigset_t all;
    sigfillset(&all);
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || setsid() < 0 || chdir("/") < 0 ||
        prctl(PR_SET_NAME, "agentsbx-sweep") < 0)
        return fail_errno("start the sweeper");
    const int keep[] = {channel, state_dir};
    return detach_stdio() < 0 ? -1 : close_others(STDERR_FILENO + 1, keep, COUNT_OF(keep));
}

static _Noreturn void run_sweeper(const struct sweeper_setup *setup, int channel, bool encloses)
{
    struct sweeper sweeper = {.sweep.claims.group = -1};
    int listener = -1, note = -1;
    if (detach(channel, setup->state_dir) == 0) {
        if (encloses)
            claims_open(&sweeper.sweep.claims);
        if (sweep_begin(&sweeper.sweep, setup) == 0)
            listener = channel_listen(setup->state_dir, SWEEPER_SOCKET);
    }
    if (listener < 0 || (note = sweep_note_write(setup->state_dir, &sweeper.sweep)) < 0) {
        channel_send_failure(channel);
        _exit(1);
    }
    if (channel_say(channel, SWEEPER_WATCHING) < 0) {
        sweep_note_close(setup->state_dir, note, 0); /* nothing ran, so `delete` must not sweep */
        _exit(1);
    }
    serve(&sweeper, channel, listener);

    if (encloses && getpid() == 1)
        empty_enclosure();
    int result = sweep_run(&sweeper.sweep);
    sweep_end(&sweeper.sweep);
    unlinkat(setup->state_dir, SWEEPER_SOCKET, 0);
    sweep_note_close(setup->state_dir, note, result);
    _exit(0);
}

int sweeper_start(const struct sweeper_setup *setup, int *enclosure)
{
    int ends[2];
    if (channel_pair(ends) < 0)
        return -1;
    AUTO_CLOSE int channel = ends[0], far_end = ends[1], pidfd = -1;
    bool encloses = geteuid() == 0;
    pid_t pid = process_fork(encloses ? CLONE_NEWPID : 0, -1, encloses ? &pidfd : NULL);
    if (pid < 0)
        return fail_errno("start the sweeper");
    if (pid == 0)
        run_sweeper(setup, far_end, encloses);
    *enclosure = take_fd(&pidfd);
    return take_fd(&channel);
}

int sweeper_await(int channel)
{
    return channel_await(channel, SWEEPER_WATCHING);
}

bool sweeper_alarm(int channel)
{
    struct message message;
    return channel_receive(channel, &message) < 0 && error_is_from_peer();
}

int sweeper_request(int state_dir)
{
    return channel_connect(state_dir, SWEEPER_SOCKET);
}

int sweeper_result(int request, const char **notice)
{
    struct message swept;
    if (channel_expect(request, SWEEPER_SWEPT, &swept) < 0)
        return -1;
    *notice = arena_text(swept.body);
    return 0;
}

int sweeper_finish(int state_dir, const char *id, const struct audit_settings *audit,
                   const char **notice)
{
    return sweep_note_settle(state_dir, id, audit, notice);
}
