#include "commands/sandbox/capture.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/loop.h"
#include "base/process.h"
#include "commands/attach.h"
#include "commands/sandbox/interrupt.h"
#include "commands/sandbox/typeahead.h"

enum {
    CHUNK_BYTES = 64 << 10
};

struct stream {
    struct watch pipe;
    struct buffer *kept;
    uint64_t most;
    bool cut;
};

struct capture {
    struct stream out, err;
    struct watch interrupts;
    struct sandbox_handle sandbox;
    struct workspace workspace;
};

/* Cuts to at most `size` bytes, and not through a character. */
static void cut_text(struct buffer *text, size_t size)
{
    for (int back = 0; back < 3 && size && (text->data[size] & 0xc0) == 0x80; back++)
        size--;
    buffer_resize(text, size);
}

/* Returns whether there may be more at once. */
static bool read_stream(struct stream *stream)
{
    struct buffer *kept = stream->kept;
    char *end = buffer_reserve(kept, CHUNK_BYTES);
    ssize_t size = read(stream->pipe.fd, end, CHUNK_BYTES);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        close_fd(&stream->pipe.fd);
    buffer_resize(kept, kept->size + (size > 0 && !stream->cut ? (size_t)size : 0));
    if (kept->size > stream->most) {
        cut_text(kept, stream->most);
        stream->cut = true;
    }
    return size > 0;
}

static void on_output(void *stream, short events)
{
    (void)events;
    read_stream(stream);
}

static void on_interrupt(void *owner, short events)
{
    struct capture *capture = owner;
    (void)events;
    if (signals_next(capture->interrupts.fd))
        (void)sandbox_kill(&capture->sandbox.state, SIGKILL, true);
}

static int open_stream(struct stream *stream, int *theirs)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno("make a pipe");
    stream->pipe = (struct watch){ends[0], POLLIN, 0, on_output, stream};
    close_fd(theirs);
    *theirs = ends[1];
    return 0;
}

static int await_outcome(struct capture *capture, struct outcome *out)
{
    AUTO_CLOSE int interrupts = interrupts_capture();
    struct loop loop = {0};
    capture->interrupts = (struct watch){interrupts, POLLIN, 0, on_interrupt, capture};
    loop_add(&loop, &capture->out.pipe);
    loop_add(&loop, &capture->err.pipe);
    typeahead_watch(&loop);
    loop_add(&loop, &capture->interrupts);
    if (interrupts < 0 || sandbox_wait(capture->sandbox.link, loop, false, out) < 0)
        return -1;
    /* The monitor tells the outcome only when it has written all. */
    while (read_stream(&capture->out) || read_stream(&capture->err))
        continue;
    return 0;
}

/* The line that explains a failure is the one that its reader needs most. */
static void keep_last_line(struct stream *err, const char *message)
{
    AUTO_BUFFER struct buffer line = {0};
    if (!err->cut || !*message)
        return;
    buffer_add_text(&line, "\nagentsbx: ");
    buffer_add_escaped(&line, message);
    buffer_add_text(&line, "\n");
    if (line.size > err->most)
        return;
    if (err->kept->size > err->most - line.size)
        cut_text(err->kept, err->most - line.size);
    buffer_add(err->kept, line.data, line.size);
}

static int run(const struct job *job, const struct runner *runner, struct capture *capture,
               struct result *out)
{
    struct sandbox_handle *sandbox = &capture->sandbox;
    struct outer_streams streams;
    struct workspace *workspace = &capture->workspace;
    workspace_begin(job, workspace);
    if (attach_streams(false, NULL, 0, &streams) < 0 ||
        open_stream(&capture->out, &streams.fds[STDOUT_FILENO]) < 0 ||
        open_stream(&capture->err, &streams.fds[STDERR_FILENO]) < 0 ||
        job_create(job, out->id, runner, streams, workspace_furnisher(workspace), sandbox) < 0)
        return -1;
    AUTO_CLOSE int root = take_fd(&sandbox->furnished);
    if (workspace_open(workspace, sandbox->plan, root) < 0 || sandbox_start(sandbox) < 0 ||
        await_outcome(capture, &out->outcome) < 0)
        return sandbox_abandon(sandbox);
    keep_last_line(&capture->err, out->outcome.message);
    workspace_collect(workspace, &out->produce);
    return sandbox_finish(sandbox, true);
}

void capture_job(const struct job *job, const struct runner *runner, struct result *out)
{
    *out = (struct result){.id = job_new_id()};
    struct capture capture = {.out = {.pipe.fd = -1, .kept = &out->out, .most = job->keep},
                              .err = {.pipe.fd = -1, .kept = &out->err, .most = job->keep}};
    if (run(job, runner, &capture, out) < 0)
        result_set_failure(out);
    out->truncated = capture.out.cut || capture.err.cut || out->outcome.reason == REASON_OUTPUT;
    workspace_close(&capture.workspace);
    close_fd(&capture.out.pipe.fd);
    close_fd(&capture.err.pipe.fd);
}
