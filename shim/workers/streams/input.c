/* Stdin, hashed and scanned on its way in. */
#include "base/fd.h"
#include "base/units.h"
#include "workers/streams/streams.h"
#include "workers/streams/unread.h"

enum {
    MAX_HELD_BYTES = 16 << 20
};

static void scan(struct streams *streams, const char *data, size_t size)
{
    struct input *input = &streams->input;
    if (size && !input->scanner)
        input->scanner = examine_stdin(&streams->examiner);
    if (input->scanner &&
        (size ? scanner_feed(input->scanner, data, size) : scanner_end(input->scanner)) < 0)
        streams_fail(streams);
    if (!size)
        input->scanner = NULL;
}

static int hold(struct streams *streams, const char *data, size_t size)
{
    struct input *input = &streams->input;
    if (input->hold.size + size > MAX_HELD_BYTES)
        return fail("refused: the program on stdin is larger than the %s that can be checked",
                    format_size(MAX_HELD_BYTES));
    buffer_add(&input->hold, data, size);
    if (size)
        return 0;
    if (examine_signature(&streams->examiner, streams->process->signature, &input->hold,
                          &input->facts) < 0)
        return -1;
    buffer_add(&input->relay.pending, input->hold.data, input->hold.size);
    buffer_free(&input->hold);
    return 0;
}

static void take_input(void *owner, struct relay *relay, const char *data, size_t size)
{
    struct streams *streams = owner;
    struct input *input = &streams->input;
    hasher_add(&input->hasher, data, size);
    scan(streams, data, size);
    if (!streams->stopped && !input->held)
        buffer_add(&relay->pending, data, size);
    else if (!streams->stopped && hold(streams, data, size) < 0)
        streams_refuse(streams);
    /* The workload is about to be killed. An end of input could set it off before that. */
    if (streams->stopped) {
        relay->closes_sink = false;
        close_fd(&relay->source.fd);
    }
}

int input_prepare(struct streams *streams, int source, bool lend)
{
    struct input *input = &streams->input;
    const struct launch_process *process = streams->process;
    input->held = process->code.source == CODE_STDIN && !process->process.terminal &&
                  (process->must_be_signed || process->code_can_be_refused);
    hasher_begin(&input->hasher);
    input->relay = (struct relay){.closes_sink = true, .take = take_input, .owner = streams};
    relay_start(&input->relay, &streams->loop, source, -1);
    input->relay.source.events = 0;
    if (source < 0)
        return 0;
    relay_share_source(&input->relay);
    return lend && !input->held ? loan_prepare(&input->loan, &input->relay) : 0;
}

int input_start(struct streams *streams, int sink)
{
    streams->input.relay.sink.fd = sink;
    return loan_start(&streams->input.loan);
}

void input_finish(struct streams *streams)
{
    struct input *input = &streams->input;
    scan(streams, NULL, 0);
    loan_end(&input->loan);
    if (streams->terminal >= 0 && input->relay.read_bytes)
        unread_publish(streams->terminal, &input->relay.pending);
    input->facts.bytes = input->relay.read_bytes;
    input->facts.digest = hasher_end(&input->hasher);
    relay_close(&input->relay);
}
