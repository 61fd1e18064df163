/*
 * The deadline. It counts from the start or, for a timeout that measures idle time, from the
 * sandbox's latest use. A use only writes down its time; the timer finds that when it fires.
 */
#include "base/clock.h"
#include "base/units.h"
#include "monitor/run.h"

enum {
    READER_CHECK_MS = 100,
    BEATS_PER_TIMEOUT = 4,
};

void run_note_use(struct run *run)
{
    run->sandbox->news->used_ms = clock_monotonic_ms();
}

void deadline_note_exec(struct run *exec)
{
    exec->sandbox->news->exec_seen_ms = clock_monotonic_ms();
}

/* An exec says again and again that it runs, so one whose monitor dies keeps nothing alive. */
static void on_heartbeat(void *owner, short events)
{
    struct run *run = owner;
    (void)events;
    if (run->phase == PHASE_REPORTED)
        return;
    deadline_note_exec(run);
    run->deadline.heartbeat.due_ms =
        clock_monotonic_ms() + run->plan->main.limits[LIMIT_TIMEOUT] / BEATS_PER_TIMEOUT + 1;
}

/* Running execs keep the sandbox alive, but not each other or themselves. */
static uint64_t last_use_ms(const struct run *run)
{
    uint64_t used = run->sandbox->news->used_ms;
    uint64_t exec_seen = run_is_main(run) ? run->sandbox->news->exec_seen_ms : 0;
    uint64_t latest = used > exec_seen ? used : exec_seen;
    return latest > run->started_ms ? latest : run->started_ms;
}

/* How long after its start the process must end, if there is no further use. */
static uint64_t own_span_ms(const struct run *run)
{
    uint64_t timeout = run->process->limits[LIMIT_TIMEOUT];
    uint64_t longest = run->process->longest_ms;
    uint64_t in_use = last_use_ms(run) - run->started_ms;
    return longest <= timeout ? timeout : in_use < longest - timeout ? timeout + in_use : longest;
}

/* The session's allowance for the day can end a run before its own deadline. */
static uint64_t allowance_ms(const struct run *run)
{
    return run_is_main(run) ? run->sandbox->admission.remaining_ms : UNLIMITED;
}

static void arm(struct run *run, uint64_t span_ms)
{
    if (allowance_ms(run) < span_ms)
        span_ms = allowance_ms(run);
    if (span_ms != UNLIMITED)
        run->deadline.timer.due_ms = run->started_ms + span_ms + 1; /* the clock rounds down */
}

static void stop(struct run *run, uint64_t span_ms)
{
    uint64_t timeout = run->process->limits[LIMIT_TIMEOUT];
    if (allowance_ms(run) < span_ms)
        run_stop(run, REASON_TIMEOUT, "seconds_per_day",
                 "stopped: the session has used its run time for today");
    else if (span_ms == timeout || span_ms == run->process->longest_ms)
        run_stop(run, REASON_TIMEOUT, limit_types[LIMIT_TIMEOUT].name,
                 "stopped at the time limit of %s", format_duration(span_ms));
    else
        run_stop(run, REASON_TIMEOUT, limit_types[LIMIT_TIMEOUT].name,
                 "stopped at the time limit of %s after its last use", format_duration(timeout));
}

static void on_deadline(void *owner, short events)
{
    struct run *run = owner;
    (void)events;
    uint64_t now = clock_monotonic_ms();
    uint64_t span_ms = own_span_ms(run);
    arm(run, span_ms);
    if (run->deadline.timer.due_ms > now)
        return;
    /* It ended in time. From then on the deadline bounds only the wait for a reader. */
    bool ended = run->phase > PHASE_RUNNING && !run->streams.reader_is_slow;
    run->deadline.timer.due_ms = ended ? now + READER_CHECK_MS : 0;
    if (!ended)
        stop(run, span_ms);
}

void deadline_start(struct run *run)
{
    run_watch(run, &run->deadline.timer, -1, on_deadline);
    arm(run, own_span_ms(run));
    if (run_is_main(run) || run->plan->main.longest_ms <= run->plan->main.limits[LIMIT_TIMEOUT])
        return;
    run_watch(run, &run->deadline.heartbeat, -1, on_heartbeat);
    on_heartbeat(run, 0);
}
