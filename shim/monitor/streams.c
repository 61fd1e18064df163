/* The monitor's end of the stream worker: it gives the orders, and acts on the reports. */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/units.h"
#include "monitor/run.h"
#include "monitor/stream_ends.h"
#include "monitor/stream_reports.h"
#include "workers/streams/worker.h"

enum {
    EXAMINE_MS = 60000,
    SILENCE_MS = 30000, /* how long a worker may take over an order, but for the reader of a run
                           that was not stopped */
    MAX_COMPLAINTS = 32,
};

/* For the recorded failure. Output would be lost from here on, so the run ends. */
static void lose_worker(struct run *run)
{
    struct stream_link *link = &run->streams;
    close_fd(&link->channel.fd);
    process_signal(link->worker.pidfd, SIGKILL);
    link->awaited = 0;
    link->silence.due_ms = 0;
    if (error_is(FAILURE_PEER_GONE))
        error_set(0, "its stream worker ended unexpectedly");
    if (!link->finished && run->phase != PHASE_CREATED)
        run_stop_on_failure(run);
}

static int order(struct run *run, enum stream_order type, uint32_t number, const int *fds,
                 size_t count)
{
    int channel = run->streams.channel.fd;
    if (channel < 0)
        return fail("its stream worker ended unexpectedly");
    /* If the worker has ended, the next report says why. */
    if (channel_send(channel, type, &number, sizeof number, fds, count) == 0 ||
        error_is(FAILURE_PEER_GONE))
        return 0;
    lose_worker(run);
    return -1;
}

/* Takes the descriptors, some of which may be -1. */
static int order_with(struct run *run, enum stream_order type, int *fds, size_t count)
{
    uint32_t present;
    count = fds_gather(fds, count, &present);
    int result = order(run, type, present, fds, count);
    while (count)
        close_fd(&fds[--count]);
    return result;
}

static void await(struct run *run, enum stream_order type, bool flag,
                  enum stream_report_type answer)
{
    struct stream_link *link = &run->streams;
    link->reader_is_slow = false;
    if (order(run, type, flag, NULL, 0) < 0)
        return;
    link->awaited = answer;
    link->silence.due_ms = clock_monotonic_ms() + SILENCE_MS;
}

static int take_ending(struct run *run, uint32_t type, const union stream_report *report)
{
    struct stream_link *link = &run->streams;
    struct findings *verdict = &run->verdict;
    if (link->awaited != REPORT_DRAINED)
        return -1;
    if (type == REPORT_COMPLAINT && verdict->complaints.count < MAX_COMPLAINTS)
        *LIST_ADD(&verdict->complaints) =
            (struct complaint){report->complaint.error, strings_split(report->complaint.paths, " "),
                               report->complaint.about_folder};
    else if (type == REPORT_PATH && verdict->named_paths.count < 2 * MAX_NAMED_PATHS)
        strings_add(&verdict->named_paths, arena_text(report->path));
    else if (type == REPORT_TAIL &&
             link->tail.size + report->tail.size <= run->policy->audit.output_tail)
        buffer_add(&link->tail, report->tail.bytes, report->tail.size);
    else
        return -1;
    return 0;
}

static int take_answer(struct run *run, uint32_t type, const union stream_report *report)
{
    struct stream_link *link = &run->streams;
    if (type != link->awaited)
        return -1;
    if (type == REPORT_EXAMINED)
        run->tripwire.code = report->code;
    if (type == REPORT_DRAINED)
        link->totals = report->totals;
    link->finished = type == REPORT_FINISHED;
    link->reader_is_slow = false;
    link->awaited = 0;
    link->silence.due_ms = 0;
    return 0;
}

/* A reader may take as long as it likes, until the deadline or a kill. */
static int note_slow_reader(struct run *run)
{
    struct stream_link *link = &run->streams;
    if (!link->awaited || run->phase == PHASE_CREATED)
        return -1;
    link->reader_is_slow = true;
    if (!run->stop.reason)
        link->silence.due_ms = 0;
    if (run->verdict.kill_signals >> (SIGKILL - 1) & 1)
        run_stop(run, REASON_KILLED, NULL, "%s", "");
    return 0;
}

/* Fails, with no sentence, for a report that comes out of turn. */
static int take_report(struct run *run, uint32_t type, const union stream_report *report)
{
    switch (type) {
    case REPORT_RULE:
        tripwire_trip(run, &run->policy->rules.items[report->rule.index], report->rule.place);
        return 0;
    case REPORT_FULL:
        run_stop(run, REASON_OUTPUT, limit_types[LIMIT_OUTPUT].name,
                 "stopped at the output limit of %s; the rest was not shown",
                 format_size(run->process->limits[LIMIT_OUTPUT]));
        return 0;
    case REPORT_LOST:
        run_stop(run, REASON_OUTPUT, NULL, "output was lost: %s", strerror(report->error));
        return 0;
    case REPORT_REFUSAL:
        run_stop(run, REASON_POLICY, NULL, "%s", report->text);
        return 0;
    case REPORT_WAITING:
        return note_slow_reader(run);
    case REPORT_COMPLAINT:
    case REPORT_PATH:
    case REPORT_TAIL:
        return take_ending(run, type, report);
    default:
        return take_answer(run, type, report);
    }
}

static int receive(struct run *run)
{
    struct message message;
    union stream_report report;
    int result = channel_receive(run->streams.channel.fd, &message) < 0
                     ? -1
                     : stream_report_check(&message, run->policy->rules.count, &report);
    message_close_fds(&message);
    if (result == 0 && take_report(run, message.type, &report) < 0)
        result = fail("the stream worker sent a report out of turn");
    if (result < 0)
        lose_worker(run);
    return result;
}

static void on_report(void *run, short events)
{
    (void)events;
    receive(run);
}

static void on_silence(void *run, short events)
{
    (void)events;
    error_set(0, "its stream worker does not answer");
    lose_worker(run);
}

int streams_start(struct run *run, struct outer_streams outer)
{
    struct stream_link *link = &run->streams;
    struct stream_worker_setup setup = {run->policy, run->process, &run->sandbox->state.cgroups,
                                        .lends_input = run->process->lends_input};
    int ends[2];
    link->outer = outer;
    stream_ends_choose(run, setup.outer);
    if (channel_pair(ends) < 0)
        return -1;
    AUTO_CLOSE int theirs = ends[1];
    run_watch(run, &link->channel, ends[0], on_report);
    run_watch(run, &link->silence, -1, on_silence);
    if ((link->worker.pid = fork()) == 0)
        stream_worker_main(&setup, theirs);
    /* No order may wait for a worker that has stopped reading. */
    if (link->worker.pid < 0 || (link->worker.pidfd = process_open(link->worker.pid)) < 0 ||
        fcntl(link->channel.fd, F_SETFL, O_NONBLOCK) < 0)
        return fail_errno("start the stream worker");
    /* Stderr stays for the last line, should the worker die, and a terminal for its size. */
    close_fd(&link->outer.fds[STDOUT_FILENO]);
    if (!run->process->process.terminal)
        close_fd(&link->outer.fds[STDIN_FILENO]);
    return 0;
}

int streams_examine(struct run *run, int fds[EXAMINED_FDS])
{
    struct stream_link *link = &run->streams;
    if (order_with(run, ORDER_EXAMINE, fds, EXAMINED_FDS) < 0)
        return -1;
    link->awaited = REPORT_EXAMINED;
    for (uint64_t now, due = clock_monotonic_ms() + EXAMINE_MS; link->awaited;) {
        if ((now = clock_monotonic_ms()) >= due || !fd_wait(link->channel.fd, (int)(due - now)))
            return fail("the code could not be examined in time");
        if (receive(run) < 0)
            return -1;
    }
    return 0;
}

int streams_open(struct run *run, int inner[MESSAGE_MAX_FDS])
{
    struct stream_link *link = &run->streams;
    int ours[CARRIED_FDS] = {-1, -1, -1, -1};
    for (size_t i = 3; i < link->outer.count; i++)
        inner[i] = take_fd(&link->outer.fds[i]);
    if (stream_ends_open(run, inner, ours) < 0 ||
        (link->console < 0 && order_with(run, ORDER_CARRY, ours, CARRIED_FDS) < 0))
        return -1;
    return (int)link->outer.count;
}

int streams_begin_input(struct run *run)
{
    int ours[CARRIED_FDS] = {-1, -1, -1, -1};
    if (run->streams.console >= 0 && (stream_ends_take_console(run, ours) < 0 ||
                                      order_with(run, ORDER_CARRY, ours, CARRIED_FDS) < 0))
        return -1;
    return run->streams.has_input ? order(run, ORDER_START, 0, NULL, 0) : 0;
}

void streams_say(struct run *run, const char *message)
{
    const struct stream_link *link = &run->streams;
    struct pollfd room = {link->outer.fds[STDERR_FILENO], POLLOUT, 0};
    if (!*message ||
        (link->channel.fd >= 0 && channel_send(link->channel.fd, ORDER_SAY, message,
                                               strnlen(message, MESSAGE_MAX_BODY), NULL, 0) == 0))
        return;
    if (poll(&room, 1, 0) > 0)
        print_notice_to(room.fd, message);
}

void streams_hurry(struct run *run)
{
    struct stream_link *link = &run->streams;
    if (link->channel.fd >= 0 && order(run, ORDER_HURRY, 0, NULL, 0) == 0 && link->awaited)
        link->silence.due_ms = clock_monotonic_ms() + SILENCE_MS;
}

void streams_drain(struct run *run, bool failed)
{
    await(run, ORDER_DRAIN, failed, REPORT_DRAINED);
}

void streams_finish(struct run *run, bool lingering)
{
    await(run, ORDER_FINISH, lingering, REPORT_FINISHED);
}

bool streams_are_busy(const struct run *run)
{
    return run->streams.awaited;
}

void streams_let_go(struct run *run)
{
    struct stream_link *link = &run->streams;
    if (!link->finished) {
        close_fd(&link->channel.fd);
        process_signal(link->worker.pidfd, SIGKILL);
    }
    close_fd(&link->terminal);
    for (size_t i = 0; i < link->outer.count; i++)
        close_fd(&link->outer.fds[i]);
}
