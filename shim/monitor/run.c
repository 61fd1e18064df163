/* Starting one process, and the events that concern it as a whole. */
#include "monitor/run.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "lib/cgroup/pacing.h"
#include "monitor/absent.h"
#include "monitor/records.h"

enum {
    SHORTEST_START_MS = 1000, /* so that a tiny deadline ends a process, and not its start */
    LONGEST_START_MS = 60000,
    MAX_DISTINCT_DENIALS = 1100, /* more than denials.c can name */
    MAX_DISTINCT_PROGRAMS = 256,
    MAX_DISTINCT_HOSTS = 64,
};

bool run_is_main(const struct run *run)
{
    return run->process->number == 0;
}

void run_watch(struct run *run, struct watch *watch, int fd, void (*ready)(void *run, short events))
{
    *watch = (struct watch){fd, POLLIN, 0, ready, run};
    loop_add(&run->loop, watch);
}

void run_signal(struct run *run, int signal, bool to_group)
{
    struct signal_order order = {signal, to_group};
    /* It does not block: a parent that is frozen or starved must not stall the deadline. */
    struct pollfd room = {run->parent.fd, POLLOUT, 0};
    if (run->phase == PHASE_RUNNING && poll(&room, 1, 0) > 0)
        (void)channel_send(run->parent.fd, SYNC_SIGNAL, &order, sizeof order, NULL, 0);
}

static void announce_stop(struct run *run)
{
    if (run_is_main(run) && run->sandbox->news)
        run->sandbox->news->stop = run->stop;
    streams_hurry(run);
    if (run->phase != PHASE_REPORTED)
        return;
    /* The exit record is out already: these are an exec's background children. */
    struct audit_record record;
    journal_begin(run, &record, EVENT_KILL);
    json_put_signed(&record.json, "signal", SIGKILL);
    json_put_text(&record.json, "message", run->stop.message);
    (void)audit_commit(&record, &run->policy->audit);
    streams_say(run, run->stop.message);
}

void run_stop(struct run *run, enum exit_reason reason, const char *limit, const char *format, ...)
{
    if (!run->stop.reason) {
        va_list args;
        va_start(args, format);
        vsnprintf(run->stop.message, sizeof run->stop.message, format, args);
        va_end(args);
        run->stop.reason = reason;
        run->stop.limit = limit;
        announce_stop(run);
    }
    if (run->phase == PHASE_CREATED)
        return;
    struct arena_mark mark = arena_mark();
    bool main = run_is_main(run);
    /* A delegate's exec has its processes where we cannot tell them apart, so all must go. */
    if (!main && run->plan->inside_is_hidden)
        cgroup_signal(&run->sandbox->state.cgroups, SIGKILL, run->sandbox->state.init.pid);
    /* Init is spared, to report the exit. If the cgroup fails us, ending init ends the rest. */
    if (cgroup_signal(&run->cgroups, SIGKILL, main ? run->sandbox->state.init.pid : 0) < 0)
        process_signal(run->sandbox->init, SIGKILL);
    if (main)
        cgroup_freeze(&run->cgroups, false);
    run_signal(run, SIGKILL, false);
    arena_release(mark);
}

void run_stop_on_failure(struct run *run)
{
    run_stop(run, REASON_POLICY, NULL, "stopped: %s", error_text());
}

/* A signal to the process that stands for this one: a client that stays attached, or its parent. */
static void pass_on_signal(struct run *run, const struct message *message)
{
    int32_t signal;
    if (message_body(message, &signal, sizeof signal) < 0 || signal <= 0 || signal >= NSIG)
        return;
    if (signal == SIGWINCH && run->process->process.terminal) {
        streams_resize(run);
    } else if (run->phase != PHASE_RUNNING && (signal == SIGINT || signal == SIGTERM)) {
        run_stop(run, REASON_KILLED, NULL, "%s", "");
    } else {
        verdict_note_signal(run, signal);
        run_signal(run, signal, signal == SIGINT || signal == SIGQUIT || signal == SIGHUP);
    }
}

static void on_parent(void *owner, short events)
{
    struct run *run = owner;
    struct message message;
    struct exit_report report;
    (void)events;
    bool received = channel_receive(run->parent.fd, &message) == 0;
    message_close_fds(&message);
    if (received && message.type == SYNC_SIGNALLED && !run_is_main(run)) {
        pass_on_signal(run, &message);
        return;
    }
    if (received && message.type == SYNC_EXITED && run->phase == PHASE_RUNNING &&
        message_body(&message, &report, sizeof report) == 0) {
        ending_begin(run, report);
        return;
    }
    close_fd(&run->parent.fd);
    if (run->phase == PHASE_CREATED) {
        ending_unstarted(run, 128 + SIGKILL);
    } else if (run->phase == PHASE_RUNNING) {
        verdict_note_signal(run, SIGKILL);
        cgroup_signal(&run->cgroups, SIGKILL, 0);
        ending_begin(run, (struct exit_report){.status = SIGKILL});
    }
}

/* A client that stays attached stands for the process: signals to it go on, and so does its end. */
static void on_client(void *owner, short events)
{
    struct run *run = owner;
    struct message message;
    (void)events;
    if (channel_receive(run->client.fd, &message) < 0) {
        close_fd(&run->client.fd);
        if (run->phase == PHASE_CREATED)
            ending_unstarted(run, 128 + SIGKILL);
        else if (run->phase != PHASE_REPORTED)
            run_stop(run, REASON_KILLED, NULL, "%s", "");
    } else if (message.type == CONTROL_START) {
        if (request_start(run) < 0)
            channel_send_failure(run->client.fd);
        else
            (void)channel_say(run->client.fd, CONTROL_OK);
    } else if (message.type == CONTROL_SIGNAL) {
        pass_on_signal(run, &message);
    }
}

static void on_signal(void *owner, short events)
{
    struct run *run = owner;
    (void)events;
    int signal = signals_next(run->signals.fd);
    if (signal == SIGWINCH)
        streams_resize(run);
    else if (signal == SIGTERM && run->phase != PHASE_CREATED)
        run_stop(run, REASON_KILLED, NULL, "stopped: its monitor was told to end");
    else if (signal == SIGTERM)
        ending_unstarted(run, 128 + SIGTERM);
    /* An exec that has ended may have moved counters that only the main monitor logs. */
    while (signal == SIGCHLD && waitpid(-1, NULL, WNOHANG) > 0)
        journal_soon(run);
}

void run_init(struct run *run, struct sandbox *sandbox, const struct launch_process *process,
              int parent, int client, int marker)
{
    const struct policy *policy = sandbox->plan->request.policy;
    *run = (struct run){
        .sandbox = sandbox,
        .plan = sandbox->plan,
        .policy = policy,
        .process = process,
        .cgroups = sandbox->state.cgroups,
        .streams = {.channel.fd = -1, .worker.pidfd = -1, .terminal = -1, .console = -1},
        .journal.marker = marker,
        .tripwire.matches = arena_alloc(policy->rules.count, sizeof(struct rule_match)),
        .denials = {.listener.fd = -1, .calls.capacity = MAX_DISTINCT_DENIALS},
        .programs = {.starts.fd = -1, .paths.capacity = MAX_DISTINCT_PROGRAMS},
        .network.refused_hosts.capacity = MAX_DISTINCT_HOSTS,
        .disk.fd = -1,
    };
    run_watch(run, &run->parent, parent, on_parent);
    run_watch(run, &run->client, client, on_client);
    run_watch(run, &run->signals, signals_capture(), on_signal);
    run_watch(run, &run->ending, -1, ending_tick);
    run_watch(run, &run->journal.flush, -1, journal_flush);
}

int run_prepare(struct run *run)
{
    if (run->signals.fd < 0 || scratch_claim(run) < 0)
        return -1;
    if (find_program(run) == 0)
        return tripwire_check_code(run);
    run->missing_program = NEW(struct failure);
    *run->missing_program = failure_now();
    return run->process->starts_without_program ? 0 : -1;
}

int run_make_ready(struct run *run)
{
    int inner[MESSAGE_MAX_FDS];
    memset(inner, -1, sizeof inner);
    const char *program =
        run->sandbox->backend.program ? run->sandbox->backend.program : run->program;
    int count = streams_open(run, inner);
    int result = count < 0 ? -1
                           : channel_send(run->parent.fd, SYNC_PREPARE, program, strlen(program),
                                          inner, (size_t)count);
    /* If the parent has failed already, its answer to the start says why. */
    if (count >= 0 && result < 0 && error_is(FAILURE_PEER_GONE) && !run_is_main(run))
        result = 0;
    for (size_t i = 0; i < COUNT_OF(inner); i++)
        close_fd(&inner[i]);
    run->made_ready = true;
    return result;
}

/* Other processes of the sandbox can stop an exec's before its execve, so this wait is bounded. */
static int await_started(struct run *run, struct message *listener)
{
    uint64_t now = clock_monotonic_ms();
    uint64_t left = run->deadline.timer.due_ms > now + SHORTEST_START_MS
                        ? run->deadline.timer.due_ms - now
                        : SHORTEST_START_MS;
    bool bounded = run->deadline.timer.due_ms && !run_is_main(run);
    if (bounded && !fd_wait(run->parent.fd, left < LONGEST_START_MS ? (int)left : LONGEST_START_MS))
        return fail("the process did not start in time");
    if (channel_expect(run->parent.fd, SYNC_LISTENER, listener) == 0 &&
        channel_await(run->parent.fd, SYNC_STARTED) == 0)
        return 0;
    absent_name_interpreter(run);
    return -1;
}

static int release(struct run *run)
{
    struct message listener;
    /* If the parent has failed already, its answer says why. */
    if (journal_start(run) < 0 ||
        (channel_say(run->parent.fd, SYNC_GO) < 0 && !error_is(FAILURE_PEER_GONE)) ||
        privileges_drop(run) < 0 || await_started(run, &listener) < 0)
        return -1;
    denials_start(run, listener.fds[0]);
    return streams_begin_input(run);
}

int run_start(struct run *run)
{
    if (run->streams.channel.fd < 0)
        return fail("its stream worker ended unexpectedly");
    if (!run->made_ready && run_make_ready(run) < 0)
        return -1;
    run->started_ms = clock_monotonic_ms();
    verdict_begin(run);
    deadline_start(run);
    /* The workers are forked while this process still has the rights to confine them. */
    if (network_start(run) < 0 || quota_start(run) < 0 || release(run) < 0)
        return -1;
    run->phase = PHASE_RUNNING;
    EACH(notice, run->plan->notices)
        if (run_is_main(run))
            streams_say(run, *notice);
    if (run->stop.reason)
        run_stop(run, run->stop.reason, NULL, "%s", "");
    return 0;
}

void run_abort(struct run *run, int exit_code)
{
    KEEP_FAILURE;
    if (!run->journal.owes_exit) {
        record_refusal(run->plan, run->process);
        tripwire_log(run);
    }
    if (!run_is_main(run))
        cgroup_signal(&run->cgroups, SIGKILL, 0);
    failure_restore(&kept);
    ending_unstarted(run, exit_code);
}

void run_turn(struct run *run)
{
    if (loop_turn(&run->loop) < 0)
        run_stop_on_failure(run);
    ending_advance(run);
    /* After an exec's exit is reported, its background children can still make work. */
    if (run->phase == PHASE_RUNNING ||
        (run->phase == PHASE_REPORTED && run->client.fd < 0 && !run_is_main(run)))
        pacing_rest(run->deadline.timer.due_ms);
}
