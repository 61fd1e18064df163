/* Stdout and stderr, counted and masked on their way out. */
#include "base/fd.h"
#include "workers/streams/streams.h"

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

/* A size of 0 ends the masker. */
static void mask(struct streams *streams, struct masker **masker, const char *data, size_t size,
                 struct buffer *out)
{
    if ((size ? masker_feed(*masker, data, size, out) : masker_end(*masker, out)) < 0)
        streams_fail(streams);
    if (!size)
        *masker = NULL;
}

static void keep_tail(struct streams *streams, struct output *output, const char *data, size_t size)
{
    uint64_t most = streams->policy->audit.output_tail;
    if (output->tail_masker)
        mask(streams, &output->tail_masker, data, size, &streams->tail);
    if (streams->tail.size > most)
        buffer_drop_front(&streams->tail, streams->tail.size - most);
}

static void pass_on(struct streams *streams, struct output *output, const char *data, size_t size)
{
    struct buffer *pending = &output->relay.pending;
    if (size && streams->output_masks.count && !output->masker)
        output->masker = masker_new(streams->output_masks);
    if (output->masker)
        mask(streams, &output->masker, data, size, pending);
    else
        buffer_add(pending, data, size);
    if (pending->size)
        output->last_byte = pending->data[pending->size - 1];
}

/* A background child may exit before the monitor's line on the output limit has come. */
static void await_line(struct streams *streams, bool awaited)
{
    streams->awaits_line = awaited;
    streams->out.relay.closes_sink = streams->err.relay.closes_sink = !awaited;
}

static void take_output(void *owner, struct relay *relay, const char *data, size_t size)
{
    struct streams *streams = owner;
    struct output *output = relay == &streams->out.relay ? &streams->out : &streams->err;
    uint64_t room =
        streams->process->limits[LIMIT_OUTPUT] - streams->out.bytes - streams->err.bytes;
    size_t kept = size < room ? size : (size_t)room;
    output->bytes += kept;
    if (kept || !size)
        pass_on(streams, output, data, kept);
    if (kept) {
        keep_tail(streams, output, data, kept);
        keep_recent(&output->recent, data, kept);
    }
    if (kept < size && !streams->full) {
        streams->full = true;
        if (streams->lingering && !streams->stopped)
            await_line(streams, true);
        streams_report(streams, REPORT_FULL, NULL);
    }
}

void output_prepare(struct streams *streams, struct output *output, int sink)
{
    output->relay = (struct relay){.take = sink < 0 ? NULL : take_output, .owner = streams};
    output->relay.sink_blocks = sink >= 0 && relay_adopt(&sink, O_WRONLY);
    output->last_byte = '\n';
    if (sink >= 0 && streams->policy->audit.output_tail)
        output->tail_masker = masker_new(streams->policy->masks);
    relay_start(&output->relay, &streams->loop, -1, sink);
}

/* A writer that outlives the process may never let the source run dry, so the wait is bounded by
 * what can have been written before the exit. */
static bool drain(struct output *output, bool to_the_end)
{
    struct relay *relay = &output->relay;
    relay_flush(relay);
    while (to_the_end && relay->source.fd >= 0 && !relay->pending.size &&
           relay->read_bytes - output->read_at_exit <= MOST_A_PIPE_HOLDS) {
        relay_pump(relay);
        if (relay->source_is_empty)
            break;
    }
    return !relay->pending.size;
}

bool output_drain(struct streams *streams, bool to_the_end)
{
    bool out = drain(&streams->out, to_the_end);
    return drain(&streams->err, to_the_end) && out;
}

void output_settle(struct streams *streams)
{
    struct output *outputs[] = {&streams->out, &streams->err};
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        int cause = outputs[i]->relay.sink_error;
        pass_on(streams, outputs[i], NULL, 0);
        keep_tail(streams, outputs[i], NULL, 0);
        /* A reader may leave, but output that the caller's disk refused must not pass for whole. */
        if (cause && cause != EPIPE && cause != EIO && cause != ECONNRESET)
            streams_report(streams, REPORT_LOST, &(union stream_report){.error = cause});
    }
}

void output_say(struct streams *streams, const char *message)
{
    struct output *output = streams->err.relay.take ? &streams->err : &streams->out;
    const char *newline = streams->process->process.terminal ? "\r\n" : "\n";
    buffer_format(&output->relay.pending, "%sagentsbx: ", output->last_byte == '\n' ? "" : newline);
    buffer_add_escaped(&output->relay.pending, message);
    buffer_add_text(&output->relay.pending, newline);
    output->last_byte = '\n';
    if (streams->awaits_line)
        await_line(streams, false);
    output_drain(streams, false); /* now, as the workload may print nothing for long */
}

void output_discard(struct streams *streams)
{
    if (streams->out.relay.pending.size)
        relay_close(&streams->out.relay);
    if (streams->err.relay.pending.size)
        relay_close(&streams->err.relay);
}

void output_finish(struct streams *streams, bool lingering)
{
    struct relay *relays[] = {&streams->out.relay, &streams->err.relay};
    for (size_t i = 0; i < COUNT_OF(relays); i++) {
        relays[i]->outlives_sink = relays[i]->closes_sink = true;
        if (!lingering || streams->terminal >= 0 || relays[i]->source.fd < 0)
            relay_close(relays[i]);
    }
    close_fd(&streams->terminal);
}

bool output_is_open(const struct streams *streams)
{
    return streams->awaits_line || streams->out.relay.source.fd >= 0 ||
           streams->err.relay.source.fd >= 0 || streams->out.relay.pending.size ||
           streams->err.relay.pending.size;
}
