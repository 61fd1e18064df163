/* The workload never holds the caller's descriptors: its output passes through here, counted. */
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/units.h"
#include "lib/kernel/image.h"
#include "lib/kernel/terminal.h"
#include "monitor/run.h"

enum {
    MOST_A_PIPE_HOLDS = 1 << 20,
    RECENT_BYTES = 16 << 10,
};

/* Keeps at least the last RECENT_BYTES, and copies no more than that of one read. */
static void keep_recent(struct buffer *recent, const char *data, size_t size)
{
    size_t kept = size < RECENT_BYTES ? size : RECENT_BYTES;
    if (kept == RECENT_BYTES)
        buffer_resize(recent, 0);
    else if (recent->size > 2 * (size_t)RECENT_BYTES)
        buffer_drop_front(recent, recent->size - RECENT_BYTES);
    buffer_add(recent, data + size - kept, kept);
}

static void keep_tail(struct run *run, struct output *output, const char *data, size_t size)
{
    uint64_t most = run->policy->audit.output_tail;
    if (!output->tail_masker)
        return;
    int result = size ? masker_feed(output->tail_masker, data, size, &run->tail)
                      : masker_end(output->tail_masker, &run->tail);
    if (result < 0)
        run_stop_on_failure(run);
    if (!size)
        output->tail_masker = NULL;
    if (run->tail.size > most)
        buffer_drop_front(&run->tail, run->tail.size - most);
}

static void pass_on(struct run *run, struct output *output, const char *data, size_t size)
{
    struct buffer *pending = &output->relay.pending;
    mask_list masks = run->output_masks;
    if (size && masks.count && !output->masker)
        output->masker = masker_new(masks);
    if (!output->masker)
        buffer_add(pending, data, size);
    else if ((size ? masker_feed(output->masker, data, size, pending)
                   : masker_end(output->masker, pending)) < 0)
        run_stop_on_failure(run);
    if (!size)
        output->masker = NULL;
    if (pending->size)
        output->last_byte = pending->data[pending->size - 1];
}

static void take_output(void *owner, struct relay *relay, const char *data, size_t size)
{
    struct run *run = owner;
    struct output *output = relay == &run->out.relay ? &run->out : &run->err;
    uint64_t limit = run->process->limits[LIMIT_OUTPUT];
    uint64_t room = limit - run->out.bytes - run->err.bytes;
    size_t kept = size < room ? size : (size_t)room;
    output->bytes += kept;
    if (kept || !size)
        pass_on(run, output, data, kept);
    if (kept) {
        keep_tail(run, output, data, kept);
        keep_recent(&output->recent, data, kept);
    }
    if (kept < size && !text_equal(run->stop.reason, "output"))
        run_stop(run, "output", "output",
                 "stopped at the output limit of %s; the rest was not shown", format_size(limit));
}

static void start_output(struct run *run, struct output *output, int source, int sink)
{
    output->relay.sink_blocks = relay_adopt(&sink, O_WRONLY);
    output->relay.take = take_output;
    output->relay.owner = run;
    output->last_byte = '\n';
    if (run->policy->audit.output_tail)
        output->tail_masker = masker_new(run->policy->masks);
    relay_start(&output->relay, &run->loop, source, sink);
}

/* The workload owns its end, or it could not open /dev/stdout again. */
static int give(const struct run *run, int fd)
{
    return fchown(fd, run->process->host_uid, (gid_t)-1) < 0
               ? fail_errno("give the workload its streams")
               : 0;
}

/* `theirs` is 0 if the workload reads and 1 if it writes. */
static int open_pipe(const struct run *run, int theirs, int *inner)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno("make a pipe");
    *inner = ends[theirs];
    AUTO_CLOSE int ours = ends[!theirs];
    if (fcntl(ours, F_SETFL, O_NONBLOCK) < 0)
        return fail_errno("make a pipe");
    return give(run, ours) < 0 ? -1 : take_fd(&ours);
}

static int copy_fd(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    return copy < 0 ? fail_errno("set up the streams") : copy;
}

static bool same_file(int a, int b)
{
    struct stat first;
    struct stat second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

static int open_stdin(struct run *run, int *inner)
{
    int *outer = &run->outer.fds[0];
    struct stat given;
    struct stat null;
    /* Programs treat a pipe as input to wait for, so "no input" stays the null device. */
    if (fstat(*outer, &given) == 0 && S_ISCHR(given.st_mode) && !run->process->must_be_signed) {
        AUTO_CLOSE int own =
            image_open(run->sandbox->ready[READY_ROOT], "/dev/null", O_RDONLY | O_NONBLOCK);
        if (own >= 0 && fstat(own, &null) == 0 && null.st_rdev == given.st_rdev &&
            fcntl(own, F_SETFL, 0) == 0) {
            *inner = take_fd(&own);
            close_fd(outer);
            return 0;
        }
    }
    int sink = open_pipe(run, 0, inner);
    if (sink >= 0)
        input_start(run, take_fd(outer), sink);
    return sink < 0 ? -1 : 0;
}

static int open_pipes(struct run *run, int inner[3])
{
    int *outer = run->outer.fds;
    /* One pipe keeps the order of what goes to one place. */
    bool merged = same_file(outer[1], outer[2]);
    int out = open_stdin(run, &inner[0]) < 0 ? -1 : open_pipe(run, 1, &inner[1]);
    if (out < 0)
        return -1;
    start_output(run, &run->out, out, take_fd(&outer[1]));
    if (merged) {
        close_fd(&outer[2]);
        return (inner[2] = copy_fd(inner[1])) < 0 ? -1 : 0;
    }
    int err = open_pipe(run, 1, &inner[2]);
    if (err >= 0)
        start_output(run, &run->err, err, take_fd(&outer[2]));
    return err < 0 ? -1 : 0;
}

static int relay_terminal(struct run *run, int master)
{
    const struct console_size *size = &run->process->process.console_size;
    int *outer = run->outer.fds;
    run->terminal = master;
    /* The engine resizes its end, and the kernel tells whoever has that as controlling terminal. */
    if (fcntl(master, F_SETFL, O_NONBLOCK) < 0 ||
        (run->outer.engine_terminal && ioctl(outer[0], TIOCSCTTY, 0) < 0))
        return fail_errno("set up the terminal");
    ioctl(master, TIOCSWINSZ,
          &(struct winsize){(unsigned short)size->height, (unsigned short)size->width, 0, 0});
    streams_resize(run);

    AUTO_CLOSE int to_workload = copy_fd(master);
    AUTO_CLOSE int from_workload = copy_fd(master);
    AUTO_CLOSE int keyboard = copy_fd(outer[0]);
    if (to_workload < 0 || from_workload < 0 || keyboard < 0)
        return -1;
    input_start(run, take_fd(&keyboard), take_fd(&to_workload));
    start_output(run, &run->out, take_fd(&from_workload), take_fd(&outer[1]));
    close_fd(&outer[2]);
    return 0;
}

static int open_terminal(struct run *run, int inner[3])
{
    struct delegation delegation = run->sandbox->delegation;
    struct pty pty = {-1, -1};
    if (delegation.folder && run_is_main(run)) {
        run->console = pty_listen(delegate_console_socket(delegation));
        inner[0] = run->console < 0
                       ? -1
                       : image_open(run->sandbox->ready[READY_ROOT], "/dev/null", O_RDWR);
    } else if (pty_open(run->sandbox->ready[READY_ROOT], &pty) == 0) {
        inner[0] = pty.slave;
    }
    if (inner[0] < 0 ||
        (pty.master >= 0 && (relay_terminal(run, pty.master) < 0 || give(run, pty.slave) < 0)))
        return -1;
    return (inner[1] = copy_fd(inner[0])) < 0 || (inner[2] = copy_fd(inner[0])) < 0 ? -1 : 0;
}

int streams_take_console(struct run *run)
{
    AUTO_CLOSE int console = take_fd(&run->console);
    int master = pty_receive(console);
    return master < 0 ? -1 : relay_terminal(run, master);
}

int streams_open(struct run *run, int inner[MESSAGE_MAX_FDS])
{
    run->output_masks = masks_for_output(run->policy->masks);

    for (size_t i = 3; i < run->outer.count; i++)
        inner[i] = take_fd(&run->outer.fds[i]);
    return run->process->process.terminal ? open_terminal(run, inner) : open_pipes(run, inner);
}

void streams_resize(struct run *run)
{
    if (run->terminal >= 0)
        terminal_copy_size(run->outer.fds[0], run->terminal);
}

/* A writer that outlives the process may never let the source run dry, so the wait is bounded by
 * what can have been written before the exit. */
static bool is_drained(const struct run *run, struct output *output)
{
    struct relay *relay = &output->relay;
    relay_flush(relay);
    while (run->phase == PHASE_DRAINING && relay->source.fd >= 0 && !relay->pending.size &&
           relay->read_bytes - output->read_at_exit <= MOST_A_PIPE_HOLDS) {
        relay_pump(relay);
        if (relay->source_is_empty)
            break;
    }
    return !relay->pending.size;
}

bool streams_drained(struct run *run)
{
    bool out = is_drained(run, &run->out);
    return is_drained(run, &run->err) && out;
}

void streams_settle(struct run *run)
{
    struct output *outputs[] = {&run->out, &run->err};
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        int cause = outputs[i]->relay.sink_error;
        pass_on(run, outputs[i], NULL, 0);
        keep_tail(run, outputs[i], NULL, 0);
        /* A reader may leave, but output that the caller's disk refused must not pass for whole. */
        if (cause && cause != EPIPE && cause != EIO && cause != ECONNRESET)
            run_stop(run, "output", NULL, "output was lost: %s", strerror(cause));
    }
}

void streams_say(struct run *run, const char *message)
{
    struct output *output = run->err.relay.take ? &run->err : &run->out;
    const char *newline = run->terminal >= 0 ? "\r\n" : "\n";
    if (!*message)
        return;
    buffer_format(&output->relay.pending, "%sagentsbx: ", output->last_byte == '\n' ? "" : newline);
    buffer_add_escaped(&output->relay.pending, message);
    buffer_add_text(&output->relay.pending, newline);
}

void streams_discard(struct run *run)
{
    if (run->out.relay.pending.size)
        relay_close(&run->out.relay);
    if (run->err.relay.pending.size)
        relay_close(&run->err.relay);
}

void streams_finish(struct run *run, bool lingering)
{
    struct relay *relays[] = {&run->out.relay, &run->err.relay};
    for (size_t i = 0; i < COUNT_OF(relays); i++) {
        relays[i]->outlives_sink = relays[i]->closes_sink = true;
        if (!lingering || run->terminal >= 0 || relays[i]->source.fd < 0)
            relay_close(relays[i]);
    }
    relay_close(&run->input.relay);
    close_fd(&run->terminal);
    for (size_t i = 0; i < run->outer.count; i++)
        close_fd(&run->outer.fds[i]);
}

bool streams_are_open(const struct run *run)
{
    return run->out.relay.source.fd >= 0 || run->err.relay.source.fd >= 0 ||
           run->out.relay.pending.size || run->err.relay.pending.size;
}
