#include "workers/streams/worker.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/amounts.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "lib/cgroup/pacing.h"
#include "lib/inspect/signature.h"
#include "lib/kernel/creds.h"
#include "workers/streams/streams.h"
#include "workers/streams/unread.h"

enum {
    PATIENCE_MS = 500, /* a stopped run gives up on a reader that takes nothing for this long */
    MOST_WAITS = 40,   /* and on a slow one after so many of those */
    MAX_MEMORY_BYTES = 1 << 30,
};

/* glibc uses these from version 2.42. Their own definitions clash with <termios.h>. */
#define GET_MODES_2 _IOR('T', 0x2A, char[44])
#define SET_MODES_2 _IOW('T', 0x2B, char[44])

/* It can open nothing. Its mappings may be executable, for PCRE2's compiled patterns. */
static const struct call_list plain_calls = {
    "mmap mprotect recvfrom write",
    (const struct call_condition[]){{"fcntl", {{1, UINT32_MAX, F_SETPIPE_SZ}}}, {0}},
    NULL,
};

/* Under `sandbox` it also leaves the caller what the workload did not read: loan.h and unread.h. */
const struct call_list stream_worker_calls = {
    "lseek splice tee",
    (const struct call_condition[]){
        {"fcntl", {{1, UINT32_MAX, F_SETFL}}},
        {"ioctl", {{1, UINT32_MAX, FIONREAD}}},
        {"ioctl", {{1, UINT32_MAX, TCGETS}}},
        {"ioctl", {{1, UINT32_MAX, TCSETS}}},
        {"ioctl", {{1, UINT32_MAX, GET_MODES_2}}},
        {"ioctl", {{1, UINT32_MAX, SET_MODES_2}}},
        {"ioctl", {{1, UINT32_MAX, TIOCGPTPEER}}},
        {0},
    },
    &plain_calls,
};

void streams_report(struct streams *streams, enum stream_report_type type,
                    const union stream_report *report)
{
    static const union stream_report nothing;
    if (channel_send(streams->monitor.fd, type, report ? report : &nothing, sizeof nothing, NULL,
                     0) < 0)
        _exit(1);
}

void streams_refuse(struct streams *streams)
{
    union stream_report report = {0};
    snprintf(report.text, sizeof report.text, "%.500s", error_text());
    streams->stopped = true;
    streams_report(streams, REPORT_REFUSAL, &report);
}

void streams_fail(struct streams *streams)
{
    error_wrap("stopped");
    if (!streams->stopped)
        streams_refuse(streams);
}

static void on_match(void *owner, const struct rule *rule, enum rule_place place)
{
    struct streams *streams = owner;
    uint32_t index = (uint32_t)(rule - streams->policy->rules.items);
    streams->stopped |= rule->action >= RULE_REFUSE;
    streams_report(streams, REPORT_RULE, &(union stream_report){.rule = {index, place}});
}

static int examine(struct streams *streams, uint32_t present, struct message *order)
{
    union stream_report report = {0};
    struct arena_mark mark = arena_mark();
    message_spread_fds(order, present);
    int result = examine_code(&streams->examiner, order->fds, &report.code);
    message_close_fds(order);
    arena_release(mark);
    if (result == 0)
        streams_report(streams, REPORT_EXAMINED, &report);
    return result;
}

static int carry(struct streams *streams, uint32_t present, struct message *order)
{
    message_spread_fds(order, present);
    streams->out.relay.source.fd = order->fds[CARRIED_OUT];
    streams->err.relay.source.fd = order->fds[CARRIED_ERR];
    streams->terminal = order->fds[CARRIED_TERMINAL];
    return input_start(streams, order->fds[CARRIED_IN]);
}

static int obey(struct streams *streams, struct message *order)
{
    uint32_t number = 0;
    memcpy(&number, order->body, clamp(order->size, 0, sizeof number));
    switch ((enum stream_order)order->type) {
    case ORDER_EXAMINE:
        return examine(streams, number, order);
    case ORDER_CARRY:
        return carry(streams, number, order);
    case ORDER_START:
        streams->input.relay.source.events = POLLIN;
        return 0;
    case ORDER_SAY:
        output_say(streams, order->body);
        return 0;
    case ORDER_HURRY:
        streams->stopped = true;
        return 0;
    case ORDER_DRAIN:
        input_finish(streams);
        streams->out.read_at_exit = streams->out.relay.read_bytes;
        streams->err.read_at_exit = streams->err.relay.read_bytes;
        break;
    case ORDER_FINISH:
        break;
    }
    streams->order = order->type;
    streams->order_flag = number;
    streams->told_of_wait = false;
    return 0;
}

static _Noreturn void give_up(int channel)
{
    channel_send_failure(channel);
    _exit(1);
}

static void on_order(void *owner, short events)
{
    struct streams *streams = owner;
    struct message order;
    (void)events;
    /* All of them, so that a line on why the workload was killed comes before its streams end. */
    do
        if (channel_receive(streams->monitor.fd, &order) < 0 || obey(streams, &order) < 0)
            give_up(streams->monitor.fd);
    while (fd_wait(streams->monitor.fd, 0));
}

static void on_read(void *owner, short events)
{
    struct streams *streams = owner;
    (void)events;
    if (signals_next(streams->reads.fd) == SIGIO)
        loan_settle(&streams->input.loan);
}

static void on_patience(void *owner, short events)
{
    struct streams *streams = owner;
    (void)events;
    uint64_t written = streams->out.relay.written_bytes + streams->err.relay.written_bytes + 1;
    if (written == streams->written_before || ++streams->waits >= MOST_WAITS)
        output_discard(streams);
    streams->written_before = written;
}

static void report_drained(struct streams *streams)
{
    output_settle(streams);
    if (streams->order_flag)
        hints_report(streams);
    union stream_report report = {0};
    for (size_t at = 0; at < streams->tail.size; at += report.tail.size) {
        report.tail.size = (uint32_t)clamp(streams->tail.size - at, 0, sizeof report.tail.bytes);
        memcpy(report.tail.bytes, streams->tail.data + at, report.tail.size);
        streams_report(streams, REPORT_TAIL, &report);
    }
    report.totals =
        (struct stream_totals){streams->out.bytes, streams->err.bytes, streams->input.facts};
    streams_report(streams, REPORT_DRAINED, &report);
}

/* Takes DRAIN or FINISH as far as the reader of the output allows. */
static void advance(struct streams *streams)
{
    if (!output_drain(streams, streams->order == ORDER_DRAIN)) {
        if (!streams->told_of_wait)
            streams_report(streams, REPORT_WAITING, NULL);
        streams->told_of_wait = true;
        if (streams->stopped && !streams->patience.due_ms)
            streams->patience.due_ms = clock_monotonic_ms() + PATIENCE_MS;
        return;
    }
    if (streams->order == ORDER_DRAIN) {
        report_drained(streams);
    } else {
        output_finish(streams, streams->order_flag);
        streams_report(streams, REPORT_FINISHED, NULL);
        streams->lingering = true;
    }
    streams->order = 0;
    streams->patience.due_ms = 0;
}

/* All that needs the host's files, or root's rights to the caller's streams. */
static int prepare(struct streams *streams, const struct stream_worker_setup *setup)
{
    streams->output_masks = masks_for_output(setup->policy->masks);
    output_prepare(streams, &streams->out, setup->outer[STDOUT_FILENO]);
    output_prepare(streams, &streams->err, setup->outer[STDERR_FILENO]);
    pacing_use_counter(cgroup_cpu_open(setup->cgroups));
    if (input_prepare(streams, setup->outer[STDIN_FILENO], setup->lends_input) < 0 ||
        (streams->input.loan.kind && (streams->reads.fd = signals_capture()) < 0))
        return -1;
    return setup->process->must_be_signed ? signature_load() : 0;
}

static int confine(struct streams *streams, const struct stream_worker_setup *setup)
{
    const int keep[] = {streams->monitor.fd, setup->outer[0], setup->outer[1], setup->outer[2]};
    bool is_root = geteuid() == 0;
    struct filter filter;
    if (confine_leave_parent("agentsbx-io", keep, COUNT_OF(keep)) < 0 ||
        prepare(streams, setup) < 0)
        return -1;
    bool leaves_input = streams->input.loan.kind || unread_is_expected();
    if (confine_compile(leaves_input ? &stream_worker_calls : &plain_calls, &filter) < 0 ||
        confine_set_limit(RLIMIT_AS, MAX_MEMORY_BYTES) < 0 ||
        confine_set_limit(RLIMIT_CORE, 0) < 0 || confine_enter_empty_root() < 0 ||
        (is_root ? confine_become_stranger(1) : creds_keep_only((strings){0})) < 0)
        return -1;
    /* Only now, as a change of user clears it. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fail_errno("follow the monitor");
    return confine_load(&filter);
}

void stream_worker_main(const struct stream_worker_setup *setup, int channel)
{
    struct streams *streams = NEW(struct streams);
    *streams = (struct streams){
        .examiner = {setup->policy, setup->process, on_match, streams},
        .policy = setup->policy,
        .process = setup->process,
        .monitor = {channel, POLLIN, 0, on_order, streams},
        .reads = {-1, POLLIN, 0, on_read, streams},
        .patience = {-1, 0, 0, on_patience, streams},
        .terminal = -1,
    };
    loop_add(&streams->loop, &streams->monitor);
    loop_add(&streams->loop, &streams->reads);
    loop_add(&streams->loop, &streams->patience);
    if (confine(streams, setup) < 0)
        give_up(channel);
    while (!streams->lingering || output_is_open(streams)) {
        if (!streams->order && !streams->stopped)
            pacing_rest(0);
        if (loop_turn(&streams->loop) < 0)
            give_up(channel);
        if (streams->order)
            advance(streams);
    }
    _exit(0);
}
