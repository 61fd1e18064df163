/* From a process's exit to the report of it. Nothing is reported until the log and the output are
 * whole. */
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "monitor/effort.h"
#include "monitor/run.h"

enum {
    EMPTYING_POLL_MS = 2,
    STALLED_OUTPUT_MS = 1000, /* how long a stopped run waits for a reader that takes nothing */
    TRACED_MS = 5000,         /* and how long a stopped exec waits for a debugger to let go */
};

void ending_begin(struct run *run, struct exit_report report)
{
    run->exit = report;
    run->exited_ms = clock_monotonic_ms();
    run->phase = PHASE_EMPTYING;
    run->cpu_clock.due_ms = 0;
    if (run_is_main(run)) {
        run->sandbox->news->ending = true;
    } else {
        deadline_note_exec(run);
        effort_end_exec(run);
    }
    input_finish(run);
}

/* After an exec's normal exit, its background children live on. */
static bool must_empty(const struct run *run)
{
    return run_is_main(run) || run->stop.reason || run->parent.fd < 0;
}

/* Processes that cannot be listed may still run. The kernel ends them all before init is gone. */
static bool end_unlisted(struct run *run)
{
    run_stop_on_failure(run);
    process_signal(run->sandbox->init, SIGKILL);
    return process_ended(run->sandbox->init, 0);
}

static bool is_empty(struct run *run)
{
    pid_t init = run_is_main(run) ? run->sandbox->state.init.pid : 0;
    if (!must_empty(run) || (init && run->parent.fd >= 0 && cgroup_task_count(&run->cgroups) == 1))
        return true;
    struct arena_mark mark = arena_mark();
    pid_list pids = {0};
    bool listed = cgroup_pids(&run->cgroups, &pids) == 0;
    bool empty = listed && (!pids.count || (pids.count == 1 && pids.items[0] == init));
    if (!listed)
        empty = end_unlisted(run);
    else if (!empty)
        cgroup_signal(&run->cgroups, SIGKILL, init);
    arena_release(mark);
    return empty;
}

static void let_go(struct run *run)
{
    struct sandbox *sandbox = run->sandbox;
    if (run_is_main(run)) {
        admission_leave(&sandbox->admission);
        if (cgroup_is_frozen(&run->cgroups))
            cgroup_freeze(&run->cgroups, false);
        stand_ins_await();
        close_fd(&sandbox->sweeper); /* only now, as each exec asks for a sweep before it ends */
    }
    if (!run->owes_exit)
        run_marker_clear(sandbox->state.dir, run->process->number, &run->marker);
    close_fd(&run->marker);
    run->phase = PHASE_REPORTED;
    run->deadline.due_ms = run->ending.due_ms = 0;

    int32_t code = run->outcome.exit_code;
    if (run->parent.fd >= 0)
        (void)channel_send(run->parent.fd, SYNC_DONE, &code, sizeof code, NULL, 0);
    close_fd(&run->parent.fd);
}

void ending_unstarted(struct run *run, int exit_code)
{
    run->outcome.exit_code = exit_code;
    snprintf(run->outcome.reason, sizeof run->outcome.reason, "exited");
    /* The start was logged, and then the program could not be run. */
    if (run->owes_exit) {
        snprintf(run->outcome.message, sizeof run->outcome.message, "%.500s", error_text());
        journal_exit(run);
    }
    streams_finish(run, false);
    let_go(run);
}

/* A debugger elsewhere in the sandbox can hold a killed process for ever, so then all must go. */
static void end_debuggers(struct run *run)
{
    const struct state *state = &run->sandbox->state;
    struct arena_mark mark = arena_mark();
    if (!run_is_main(run) && policy_allows_call(run->policy, "ptrace") &&
        !cgroup_is_frozen(&state->cgroups))
        cgroup_signal(&state->cgroups, SIGKILL, state->init.pid);
    arena_release(mark);
}

/* A run that was stopped does not wait for ever on output that no one reads. */
void ending_tick(void *owner, short events)
{
    struct run *run = owner;
    (void)events;
    uint64_t progress = run->out.relay.written_bytes + run->err.relay.written_bytes + 1;
    if (run->phase == PHASE_RUNNING ||
        (run->phase == PHASE_EMPTYING && clock_monotonic_ms() > run->exited_ms + TRACED_MS))
        end_debuggers(run);
    if (run->phase <= PHASE_EMPTYING)
        return;
    if (progress == run->drain_progress)
        streams_discard(run);
    run->drain_progress = progress;
}

static bool output_is_out(struct run *run)
{
    if (streams_drained(run))
        return true;
    if (run->stop.reason && !run->ending.due_ms)
        run->ending.due_ms = clock_monotonic_ms() + STALLED_OUTPUT_MS / 2;
    return false;
}

void ending_advance(struct run *run)
{
    if (run->phase == PHASE_RUNNING && run->stop.reason && !run->ending.due_ms)
        run->ending.due_ms = clock_monotonic_ms() + TRACED_MS;
    if (run->phase == PHASE_EMPTYING) {
        run->ending.due_ms = is_empty(run) ? 0 : clock_monotonic_ms() + EMPTYING_POLL_MS;
        if (run->ending.due_ms)
            return;
        run->out.read_at_exit = run->out.relay.read_bytes;
        run->err.read_at_exit = run->err.relay.read_bytes;
        sweeps_request(run);
        if (scratch_disarm(run) < 0)
            run_stop_on_failure(run);
        run->phase = PHASE_DRAINING;
    }
    if (run->phase == PHASE_DRAINING && output_is_out(run) && run->sweep.fd < 0) {
        streams_settle(run);
        quota_finish(run);
        network_finish(run);
        journal_flush(run, 0);
        verdict_decide(run);
        journal_exit(run);
        streams_say(run, run->sweep_notice);
        streams_say(run, run->outcome.message);
        run->phase = PHASE_EXPLAINING;
    }
    if (run->phase == PHASE_EXPLAINING && output_is_out(run)) {
        streams_finish(run, !must_empty(run));
        let_go(run);
    }
}
