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
    TRACED_MS = 5000, /* how long a stopped exec waits for a debugger to let go */
};

void ending_begin(struct run *run, struct exit_report report)
{
    run->exit = report;
    run->exited_ms = clock_monotonic_ms();
    run->phase = PHASE_EMPTYING;
    run->cpu_clock.due_ms = 0;
    if (run_is_main(run)) {
        run->sandbox->news->ending = true;
        effort_end_main(run);
    } else {
        deadline_note_exec(run);
        effort_end_exec(run);
    }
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
    streams_let_go(run);
    if (run_is_main(run)) {
        admission_leave(&sandbox->admission);
        if (cgroup_is_frozen(&run->cgroups))
            cgroup_freeze(&run->cgroups, false);
        exec_parents_await();
        close_fd(&sandbox->sweeper); /* only now, as each exec asks for a sweep before it ends */
    }
    if (!run->journal.owes_exit)
        run_marker_clear(sandbox->state.dir, run->process->number, &run->journal.marker);
    close_fd(&run->journal.marker);
    run->phase = PHASE_REPORTED;
    run->deadline.timer.due_ms = run->ending.due_ms = 0;

    int32_t code = run->verdict.outcome.exit_code;
    if (run->parent.fd >= 0)
        (void)channel_send(run->parent.fd, SYNC_DONE, &code, sizeof code, NULL, 0);
    close_fd(&run->parent.fd);
}

void ending_unstarted(struct run *run, int exit_code)
{
    run->verdict.outcome.exit_code = exit_code;
    /* The start was logged, and then the program could not be run. */
    if (run->journal.owes_exit) {
        snprintf(run->verdict.outcome.message, sizeof run->verdict.outcome.message, "%.500s",
                 error_text());
        journal_exit(run);
    }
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

void ending_tick(void *owner, short events)
{
    struct run *run = owner;
    (void)events;
    if (run->phase == PHASE_RUNNING ||
        (run->phase == PHASE_EMPTYING && clock_monotonic_ms() > run->exited_ms + TRACED_MS))
        end_debuggers(run);
}

void ending_advance(struct run *run)
{
    if (run->phase == PHASE_RUNNING && run->stop.reason && !run->ending.due_ms)
        run->ending.due_ms = clock_monotonic_ms() + TRACED_MS;
    if (run->phase == PHASE_EMPTYING) {
        run->ending.due_ms = is_empty(run) ? 0 : clock_monotonic_ms() + EMPTYING_POLL_MS;
        if (run->ending.due_ms)
            return;
        streams_drain(run, run->exit.status && run->plan->explains_failures);
        sweeps_request(run);
        run->phase = PHASE_DRAINING;
    }
    if (run->phase == PHASE_DRAINING && !streams_are_busy(run) && run->sweep.fd < 0) {
        quota_finish(run);
        if (scratch_disarm(run) < 0)
            run_stop_on_failure(run);
        network_finish(run);
        journal_flush(run, 0);
        verdict_decide(run);
        journal_exit(run);
        streams_say(run, run->sweep_notice);
        streams_say(run, run->verdict.outcome.message);
        streams_finish(run, !must_empty(run));
        run->phase = PHASE_EXPLAINING;
    }
    if (run->phase == PHASE_EXPLAINING && !streams_are_busy(run))
        let_go(run);
}
