/* The sweeper's process. It reads nothing of a workload's until it has dropped its privileges. */
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/loop.h"
#include "base/process.h"
#include "lib/cgroup/pacing.h"
#include "workers/folders/sweep/sweep_note.h"
#include "workers/folders/sweep/sweeper_confine.h"

enum {
    BATCH_MS = 10, /* the whole filesystem's events come here, so take them in batches */
    EXIT_WAIT_MS = 10000,
    LAST_PID_FOR_INIT = 4,
    MAX_TRAPS = 10000, /* more would make the sweep, and so the run, take long */
};

struct sweeper {
    struct sweep sweep;
    int before; /* the file */
    struct watch channel, requests, events;
    size_t counted_at; /* how many links and FIFOs the sandbox had made at the last count */
    bool abandoned;
};

static void on_channel(void *owner, short events)
{
    struct sweeper *sweeper = owner;
    struct message message;
    (void)events;
    if (channel_expect(sweeper->channel.fd, SWEEPER_COUNTER, &message) == 0)
        pacing_use_counter(message.fds[0]);
    else
        sweeper->abandoned = true;
}

static struct sweep_outcome outcome_of(const struct sweep *sweep, int result)
{
    struct sweep_outcome outcome = {result < 0 ? SWEEP_FAILED : SWEEP_DONE, ""};
    snprintf(outcome.text, sizeof outcome.text, "%s",
             result < 0 ? error_text() : sweep_notice(sweep));
    return outcome;
}

static void on_request(void *owner, short events)
{
    (void)events;
    struct sweeper *sweeper = owner;
    AUTO_CLOSE int request = accept4(sweeper->requests.fd, NULL, NULL, SOCK_CLOEXEC);
    if (request < 0)
        return;
    struct arena_mark mark = arena_mark();
    struct sweep_outcome outcome = outcome_of(&sweeper->sweep, sweep_run(&sweeper->sweep));
    (void)channel_send(request, SWEEPER_SWEPT, &outcome, sizeof outcome, NULL, 0);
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

static void serve(struct sweeper *sweeper, int channel)
{
    sweeper->channel = (struct watch){channel, POLLIN, 0, on_channel, sweeper};
    sweeper->requests = (struct watch){sweeper->requests.fd, POLLIN, 0, on_request, sweeper};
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

static int set_outcome(const struct sweep *sweep, struct sweep_outcome outcome)
{
    return lseek(sweep->reports, 0, SEEK_SET) < 0 ||
                   write_all(sweep->reports, &outcome, sizeof outcome) < 0
               ? fail_errno("write " SWEEP_REPORTS)
               : 0;
}

/* The sweeper keeps these few, and not the state folder, which holds what root will run. */
static int make_files(struct sweeper *sweeper, int state_dir)
{
    const int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    if ((sweeper->before = openat(state_dir, SWEEP_BEFORE, flags, 0600)) < 0 ||
        flock(sweeper->before, LOCK_EX) < 0 ||
        (sweeper->sweep.reports = openat(state_dir, SWEEP_REPORTS, flags, 0600)) < 0)
        return fail_errno("make the sweeper's files");
    return (sweeper->requests.fd = channel_listen(state_dir, SWEEPER_SOCKET)) < 0 ? -1 : 0;
}

static int write_before(int file, const struct key_table *before)
{
    AUTO_BUFFER struct buffer keys = {0};
    for (size_t i = 0; i < before->capacity; i++)
        if (before->slots[i].key)
            buffer_add(&keys, &before->slots[i].key, sizeof(uint64_t));
    return write_all(file, keys.data, keys.size) < 0 ? fail_errno("write " SWEEP_BEFORE) : 0;
}

static int read_before(int file, struct key_table *before)
{
    AUTO_BUFFER struct buffer keys = {0};
    if (read_all(file, SIZE_MAX, &keys) < 0)
        return -1;
    for (size_t at = 0; at + sizeof(uint64_t) <= keys.size; at += sizeof(uint64_t)) {
        uint64_t key;
        memcpy(&key, keys.data + at, sizeof key);
        table_add(before, key);
    }
    return 0;
}

static int begin(struct sweeper *sweeper, const struct sweeper_setup *setup, int channel)
{
    struct sweep *sweep = &sweeper->sweep;
    struct filter filter;
    const int keep[] = {channel, setup->state_dir};
    if (sweeper_leave_parent(keep, COUNT_OF(keep), &filter) < 0 ||
        make_files(sweeper, setup->state_dir) < 0 || sweep_begin(sweep, setup) < 0 ||
        sweeper_narrow_view(sweep, setup->audit->dir) < 0)
        return -1;
    sweep_watch(sweep, setup->protect);
    if (sweep_note_write(setup->state_dir, sweep) < 0)
        return -1;
    close(setup->state_dir);
    if (sweeper_drop_privileges(sweep, &filter) < 0 || sweep_survey(sweep, setup->pinned) < 0 ||
        write_before(sweeper->before, &sweep->before) < 0 ||
        set_outcome(sweep, (struct sweep_outcome){SWEEP_OWED, ""}) < 0)
        return -1;
    return channel_say(channel, SWEEPER_WATCHING);
}

void sweeper_main(const struct sweeper_setup *setup, int channel)
{
    struct sweeper sweeper = {.sweep.reports = -1};
    if (begin(&sweeper, setup, channel) < 0) {
        channel_send_failure(channel);
        /* Nothing ran, so teardown must not sweep. */
        set_outcome(&sweeper.sweep, (struct sweep_outcome){SWEEP_UNBEGUN, ""});
        _exit(1);
    }
    serve(&sweeper, channel);
    /* Nothing may run after the last sweep. If init will not exit, this process's exit ends it, and
     * the sweep stays owed. */
    if (sweeper.sweep.is_root && !await_init())
        _exit(1);
    set_outcome(&sweeper.sweep, outcome_of(&sweeper.sweep, sweep_run(&sweeper.sweep)));
    close(sweeper.before); /* now, as closing a fanotify group takes milliseconds */
    _exit(0);
}

/* A folder that is gone, or is another by now, is left alone. No failure keeps the rest unswept. */
static void reopen_folders(struct sweep *sweep, struct failure *failure)
{
    size_t kept = 0;
    EACH(folder, sweep->folders) {
        enum folder_state state = sweep_open_folder(folder);
        if (state == FOLDER_OPEN)
            sweep->folders.items[kept++] = *folder;
        else if (state != FOLDER_GONE)
            *failure = failure_now();
    }
    sweep->folders.count = kept;
}

static struct sweep_outcome recover(struct sweep *sweep, int before, const char *audit_dir)
{
    struct filter filter;
    struct failure unopened = {0};
    const int keep[] = {before, sweep->reports};
    int result = sweeper_leave_parent(keep, COUNT_OF(keep), &filter);
    if (result == 0)
        reopen_folders(sweep, &unopened);
    if (result < 0 || sweeper_narrow_view(sweep, audit_dir) < 0 ||
        sweeper_drop_privileges(sweep, &filter) < 0 || read_before(before, &sweep->before) < 0) {
        /* It could not even begin, so the next teardown must try again. */
        struct sweep_outcome outcome = outcome_of(sweep, -1);
        outcome.stage = SWEEP_OWED;
        return outcome;
    }
    if ((result = sweep_run(sweep)) == 0 && unopened.text[0])
        result = fail("%s", unopened.text);
    return outcome_of(sweep, result);
}

void sweeper_recover(int state_dir, int before, const char *audit_dir)
{
    struct sweep sweep = {0};
    struct stat file;
    int result = sweep_note_read(state_dir, &sweep);
    sweep.reports = openat(state_dir, SWEEP_REPORTS, O_WRONLY | O_CLOEXEC);
    if (sweep.reports < 0 || fstat(sweep.reports, &file) < 0)
        _exit(1);
    sweep.reported = reports_in(file.st_size);
    _exit(set_outcome(&sweep, result < 0 ? outcome_of(&sweep, result)
                                         : recover(&sweep, before, audit_dir)) < 0);
}
