#include "commands/sandbox/batch.h"

#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/units.h"
#include "commands/sandbox/answer.h"
#include "commands/sandbox/interrupt.h"
#include "commands/sandbox/job_line.h"
#include "commands/sandbox/lines.h"

enum {
    PROGRESS_MS = 100,
    /* A worker's exit status. Any other means that its answer is not whole. */
    JOB_SUCCEEDED = 0,
    JOB_FAILED = 3,
};

struct worker {
    pid_t pid;  /* 0 in a free place */
    int answer; /* a file in memory, so that no worker waits for the reader */
    uint64_t line;
};

struct batch {
    const struct job *defaults;
    const struct runner *runner;
    struct worker *workers;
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

static _Noreturn void be_worker(const struct batch *batch, const struct worker *worker,
                                struct bytes text, pid_t parent)
{
    struct buffer answer = {0};
    /* Until the launch has something to undo, SIGTERM may simply end this process. */
    signal(SIGTERM, SIG_DFL);
    interrupts_release();
    interrupts_follow(parent);
    if (close_others(3, &worker->answer, 1) < 0)
        _exit(1);
    bool succeeded = answer_line(text, worker->line, batch->defaults, batch->runner, &answer);
    if (write_all(worker->answer, answer.data, answer.size) < 0)
        _exit(1);
    _exit(succeeded ? JOB_SUCCEEDED : JOB_FAILED);
}

static struct worker *find_worker(const struct batch *batch, pid_t pid)
{
    for (unsigned i = 0; i < batch->at_once; i++)
        if (batch->workers[i].pid == pid)
            return &batch->workers[i];
    return NULL;
}

static int start_worker(struct batch *batch, struct bytes text)
{
    if (!text.data)
        return fail("longer than the limit of %s", format_size(LINE_MAX_BYTES));
    struct worker worker = {0, file_in_memory(NULL, 0), batch->lines.number};
    pid_t parent = getpid();
    if (worker.answer < 0)
        return -1;
    if ((worker.pid = fork()) == 0)
        be_worker(batch, &worker, text, parent);
    if (worker.pid < 0) {
        close_fd(&worker.answer);
        return fail_errno("start the job");
    }
    struct worker *place = find_worker(batch, 0);
    if (place)
        *place = worker;
    batch->running++;
    return 0;
}

static bool has_room(const struct batch *batch)
{
    return batch->running < batch->at_once && !batch->answers.size;
}

static void start_workers(struct batch *batch)
{
    for (struct bytes text; has_room(batch) && lines_next(&batch->lines, &text);)
        if (!(text.data && job_line_is_blank(text.data, text.size)) &&
            start_worker(batch, text) < 0)
            refuse_line(batch, batch->lines.number);
}

static int take_answer(struct batch *batch, int answer, int code)
{
    size_t before = batch->answers.size;
    if (code != JOB_SUCCEEDED && code != JOB_FAILED)
        return fail("the job's process ended unexpectedly, with status %d", code);
    if (lseek(answer, 0, SEEK_SET) == 0 && read_all(answer, SSIZE_MAX, &batch->answers) == 0)
        return 0;
    buffer_resize(&batch->answers, before);
    return fail_errno("read the job's result");
}

/* Supervisors outlive their workers by a moment, and are reaped here as well. */
static void reap(struct batch *batch)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        struct worker *worker = find_worker(batch, pid);
        if (!worker)
            continue;
        int code = process_exit_code(status);
        if (take_answer(batch, worker->answer, code) < 0)
            refuse_line(batch, worker->line);
        else
            count_answer(batch, code == JOB_SUCCEEDED);
        close_fd(&worker->answer);
        worker->pid = 0;
        batch->running--;
    }
}

static void take_signals(struct batch *batch)
{
    for (int signal; (signal = signals_next(batch->signals));)
        if (signal != SIGCHLD)
            batch->stopped_by = signal;
    reap(batch);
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
    struct pollfd events[] = {
        {batch->signals, POLLIN, 0},
        {STDOUT_FILENO, batch->answers.size ? POLLOUT : 0, 0},
        {has_room(batch) && !batch->lines.ended ? STDIN_FILENO : -1, POLLIN, 0},
    };
    if (poll(events, COUNT_OF(events), show_progress(batch)) < 0 && errno != EINTR)
        return fail_errno("wait for the jobs");
    if (events[0].revents)
        take_signals(batch);
    if (batch->stopped_by)
        return 0;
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
        start_workers(batch);
        bool finished = batch->lines.ended && !batch->running && !batch->answers.size;
        int result = finished ? 0 : turn(batch);
        arena_release(mark);
        if (finished || result < 0)
            return result;
    }
    return 128 + batch->stopped_by;
}

/* Each takes its own sandbox down. They are not yet reaped, so the pids are still theirs. */
static void end_workers(const struct batch *batch)
{
    for (unsigned i = 0; i < batch->at_once; i++)
        if (batch->workers[i].pid)
            kill(batch->workers[i].pid, SIGTERM);
    for (unsigned i = 0; i < batch->at_once; i++)
        if (batch->workers[i].pid)
            waitpid(batch->workers[i].pid, NULL, 0);
}

int batch_run(const struct job *defaults, const struct runner *runner, unsigned at_once)
{
    AUTO_CLOSE int signals = interrupts_capture(SIGCHLD);
    struct batch batch = {
        .defaults = defaults,
        .runner = runner,
        .workers = arena_alloc(at_once, sizeof(struct worker)),
        .at_once = at_once,
        .signals = signals,
        /* It would run into what someone types. */
        .progress.wanted = isatty(STDERR_FILENO) && !isatty(STDIN_FILENO),
    };
    if (signals < 0)
        return -1;
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return fail_errno("prepare the batch");
    int result = serve(&batch);
    end_workers(&batch);
    hide_progress(&batch.progress);
    if (batch.progress.wanted)
        fprintf(stderr, "%" PRIu64 " done, %" PRIu64 " failed\n", batch.progress.done,
                batch.progress.failed);
    buffer_free(&batch.lines.data);
    buffer_free(&batch.answers);
    return result;
}
