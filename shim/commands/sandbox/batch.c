#include "commands/sandbox/batch.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/units.h"
#include "commands/sandbox/answer.h"
#include "commands/sandbox/interrupt.h"
#include "commands/sandbox/job_line.h"
#include "commands/sandbox/lines.h"
#include "launch/launcher.h"

enum {
    PROGRESS_MS = 100,
    OWN_EVENTS = 3,
};

enum {
    JOB_LINE = 1, /* uint64_t: its number; fds: a file that holds it */
    JOB_ANSWER, /* uint32_t: whether it succeeded; fds: a file, so that no job waits for a reader */
};

struct running_job {
    int channel;
    uint64_t line;
};

struct batch {
    const struct job *defaults;
    const struct runner *runner;
    struct launcher launcher;
    struct running_job *jobs;
    struct pollfd *events; /* those of `turn`, and then one for each job */
    unsigned at_once, running;
    struct lines lines;
    struct buffer answers; /* while any are unwritten, no job starts */
    size_t written;
    int signals, stopped_by;
    struct progress {
        bool wanted, shown;
        uint64_t done, failed, due_ms;
    } progress;
};

static void hide_progress(struct progress *progress)
{
    if (progress->shown)
        fputs("\r\033[K", stderr);
    progress->shown = false;
}

/* Returns how long it can be until the next call, for poll. */
static int show_progress(struct batch *batch)
{
    struct progress *progress = &batch->progress;
    if (!progress->wanted || batch->answers.size)
        return -1;
    uint64_t now = clock_monotonic_ms();
    if (progress->shown && now < progress->due_ms)
        return (int)(progress->due_ms - now);
    fprintf(stderr, "\r\033[K%" PRIu64 " done, %" PRIu64 " failed, %u running", progress->done,
            progress->failed, batch->running);
    progress->shown = true;
    progress->due_ms = now + PROGRESS_MS;
    return -1;
}

static void count_answer(struct batch *batch, bool succeeded)
{
    batch->progress.done++;
    batch->progress.failed += !succeeded;
}

static void refuse_line(struct batch *batch, uint64_t line)
{
    answer_failure(line, batch->runner, &batch->answers);
    count_answer(batch, false);
}

static void run_job(const void *owner, int channel)
{
    const struct batch *batch = owner;
    struct message order;
    struct buffer text = {0}, answer = {0};
    uint64_t line;
    /* Until the launch has something to undo, SIGTERM may simply end this process. */
    signal(SIGTERM, SIG_DFL);
    interrupts_release();
    interrupts_follow(getppid());
    if (channel_expect(channel, JOB_LINE, &order) < 0 ||
        message_body(&order, &line, sizeof line) < 0 ||
        read_all(order.fds[0], LINE_MAX_BYTES, &text) < 0)
        return;
    message_close_fds(&order);
    uint32_t succeeded = answer_line((struct bytes){text.data, text.size}, line, batch->defaults,
                                     batch->runner, &answer);
    int file = file_in_memory(answer.data, answer.size);
    if (file >= 0)
        (void)channel_send(channel, JOB_ANSWER, &succeeded, sizeof succeeded, &file, 1);
}

static int start_job(struct batch *batch, struct bytes text)
{
    uint64_t line = batch->lines.number;
    if (!text.data)
        return fail("longer than the limit of %s", format_size(LINE_MAX_BYTES));
    AUTO_CLOSE int file = file_in_memory(text.data, text.size);
    AUTO_CLOSE int channel = file < 0 ? -1 : launcher_submit(&batch->launcher);
    if (channel < 0 || channel_send(channel, JOB_LINE, &line, sizeof line, &file, 1) < 0)
        return -1;
    batch->jobs[batch->running++] = (struct running_job){take_fd(&channel), line};
    return 0;
}

static bool has_room(const struct batch *batch)
{
    return batch->running < batch->at_once && !batch->answers.size;
}

static void start_jobs(struct batch *batch)
{
    for (struct bytes text; has_room(batch) && lines_next(&batch->lines, &text);)
        if (!(text.data && job_line_is_blank(text.data, text.size)) && start_job(batch, text) < 0)
            refuse_line(batch, batch->lines.number);
}

static int take_answer(struct batch *batch, int channel)
{
    struct message message;
    uint32_t succeeded;
    size_t before = batch->answers.size;
    if (channel_expect(channel, JOB_ANSWER, &message) < 0)
        return error_is_from_peer() ? -1 : fail("the job's process ended unexpectedly");
    AUTO_CLOSE int answer = message.fds[0];
    if (message_body(&message, &succeeded, sizeof succeeded) < 0 ||
        read_all(answer, SSIZE_MAX, &batch->answers) < 0) {
        buffer_resize(&batch->answers, before);
        return fail_within("the job's result");
    }
    count_answer(batch, succeeded);
    return 0;
}

static void take_answers(struct batch *batch)
{
    for (unsigned i = batch->running; i-- > 0;) {
        struct running_job *job = &batch->jobs[i];
        if (!batch->events[OWN_EVENTS + i].revents)
            continue;
        if (take_answer(batch, job->channel) < 0)
            refuse_line(batch, job->line);
        close_fd(&job->channel);
        *job = batch->jobs[--batch->running];
    }
}

/* A pipe that is ready takes this much without blocking, so Ctrl-C works if no one reads. */
static int write_answers(struct batch *batch)
{
    size_t left = batch->answers.size - batch->written;
    if (batch->progress.shown && isatty(STDOUT_FILENO))
        hide_progress(&batch->progress);
    ssize_t size = write(STDOUT_FILENO, batch->answers.data + batch->written,
                         left < PIPE_BUF ? left : PIPE_BUF);
    if (size < 0 && errno == EPIPE)
        batch->stopped_by = SIGPIPE;
    else if (size < 0 && errno != EAGAIN && errno != EINTR)
        return fail_errno("write the results");
    batch->written += size > 0 ? (size_t)size : 0;
    if (batch->written == batch->answers.size) {
        buffer_free(&batch->answers);
        batch->written = 0;
    }
    return 0;
}

static int turn(struct batch *batch)
{
    struct pollfd *events = batch->events;
    events[0] = (struct pollfd){batch->signals, POLLIN, 0};
    events[1] = (struct pollfd){STDOUT_FILENO, batch->answers.size ? POLLOUT : 0, 0};
    events[2] =
        (struct pollfd){has_room(batch) && !batch->lines.ended ? STDIN_FILENO : -1, POLLIN, 0};
    for (unsigned i = 0; i < batch->running; i++)
        events[OWN_EVENTS + i] = (struct pollfd){batch->jobs[i].channel, POLLIN, 0};
    if (poll(events, OWN_EVENTS + batch->running, show_progress(batch)) < 0 && errno != EINTR)
        return fail_errno("wait for the jobs");
    if (events[0].revents && (batch->stopped_by = signals_next(batch->signals)))
        return 0;
    take_answers(batch);
    if (events[1].revents & (POLLERR | POLLHUP))
        batch->stopped_by = SIGPIPE;
    else if (events[1].revents && write_answers(batch) < 0)
        return -1;
    return events[2].revents ? lines_fill(&batch->lines, STDIN_FILENO) : 0;
}

static int serve(struct batch *batch)
{
    while (!batch->stopped_by) {
        struct arena_mark mark = arena_mark();
        start_jobs(batch);
        bool finished = batch->lines.ended && !batch->running && !batch->answers.size;
        int result = finished ? 0 : turn(batch);
        arena_release(mark);
        if (finished || result < 0)
            return result;
    }
    return 128 + batch->stopped_by;
}

int batch_run(const struct job *defaults, const struct runner *runner, unsigned at_once)
{
    AUTO_CLOSE int signals = interrupts_capture();
    struct batch batch = {
        .defaults = defaults,
        .runner = runner,
        .jobs = arena_alloc(at_once, sizeof(struct running_job)),
        .events = arena_alloc(OWN_EVENTS + at_once, sizeof(struct pollfd)),
        .at_once = at_once,
        .signals = signals,
        /* It would run into what someone types. */
        .progress.wanted = isatty(STDERR_FILENO) && !isatty(STDIN_FILENO),
    };
    if (signals < 0)
        return -1;
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR)
        return fail_errno("prepare the batch");
    if (launcher_start(run_job, &batch, &batch.launcher) < 0)
        return -1;
    int result = serve(&batch);
    launcher_stop(&batch.launcher);
    hide_progress(&batch.progress);
    if (batch.progress.wanted)
        fprintf(stderr, "%" PRIu64 " done, %" PRIu64 " failed\n", batch.progress.done,
                batch.progress.failed);
    buffer_free(&batch.lines.data);
    buffer_free(&batch.answers);
    return result;
}
