/* Stdin, hashed and scanned on its way in. */
#include <unistd.h>

#include "base/fd.h"
#include "base/units.h"
#include "commands/sandbox/typeahead.h"
#include "monitor/run.h"

enum {
    MAX_HELD_BYTES = 16 << 20
};

static void release_held(struct run *run)
{
    struct input *input = &run->input;
    if (run->process->must_be_signed &&
        tripwire_verify(run, run->process->signature, input->hold.data, input->hold.size) < 0)
        run_stop(run, "policy", NULL, "%s", error_text());
    if (!run->stop.reason)
        buffer_add(&input->relay.pending, input->hold.data, input->hold.size);
    buffer_free(&input->hold);
}

static void scan(struct run *run, const char *data, size_t size)
{
    struct input *input = &run->input;
    if (size && !input->scanner)
        input->scanner = tripwire_scan_stdin(run);
    if (input->scanner &&
        (size ? scanner_feed(input->scanner, data, size) : scanner_end(input->scanner)) < 0)
        run_stop_on_failure(run);
    if (!size)
        input->scanner = NULL;
}

static void take_input(void *owner, struct relay *relay, const char *data, size_t size)
{
    struct run *run = owner;
    struct input *input = &run->input;
    hasher_add(&input->hasher, data, size);
    typeahead_note(data, size);
    scan(run, data, size);
    if (input->held && input->hold.size + size > MAX_HELD_BYTES)
        run_stop(run, "policy", NULL,
                 "refused: the program on stdin is larger than the %s that can be checked",
                 format_size(MAX_HELD_BYTES));
    if (run->stop.reason) {
        close_fd(&relay->source.fd);
        return;
    }
    buffer_add(input->held ? &input->hold : &relay->pending, data, size);
    if (input->held && !size)
        release_held(run);
}

void input_start(struct run *run, int source, int sink)
{
    struct input *input = &run->input;
    const struct policy *policy = run->policy;
    input->held = run->process->code.source == CODE_STDIN && !run->process->process.terminal &&
                  (run->process->must_be_signed || rules_stop_code(policy->rules));
    hasher_begin(&input->hasher);
    input->relay.closes_sink = true;
    input->relay.take = take_input;
    input->relay.owner = run;
    relay_start(&input->relay, &run->loop, source, sink);
    relay_share_source(&input->relay);
    /* An engine's stream is for this process alone. A terminal's keys must never wait. */
    if (run->plan->caller.engine == ENGINE_SANDBOX && !input->held && run->terminal < 0 &&
        loan_start(&input->loan, &input->relay) < 0)
        run_stop_on_failure(run);
}

void input_finish(struct run *run)
{
    struct input *input = &run->input;
    scan(run, NULL, 0);
    loan_end(&input->loan);
    if (input->loan.kind == LOAN_TERMINAL)
        typeahead_keep(input->loan.unread.data, input->loan.unread.size);
    else if (run->terminal >= 0)
        typeahead_keep_from_pty(run->terminal, &input->relay.pending);
    buffer_free(&input->loan.unread);
    relay_close(&input->relay);
}
