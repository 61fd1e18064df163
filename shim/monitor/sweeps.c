/* The monitor's side of the sweep of the shared folders. */
#include "base/fd.h"
#include "monitor/run.h"

static void sweep_failed(struct run *run)
{
    const struct state *state = &run->sandbox->state;
    bool sweeper_lives = error_is_from_peer();
    run_stop_on_failure(run);
    if (run_is_main(run) && !sweeper_lives) {
        close_fd(&run->sandbox->sweeper);
        sweeper_finish(state->dir, state->id, &state->audit, &run->sweep_notice);
    }
}

static void on_swept(void *owner, short events)
{
    struct run *run = owner;
    (void)events;
    if (sweeper_result(run->sweep.fd, &run->sweep_notice) < 0)
        sweep_failed(run);
    close_fd(&run->sweep.fd);
}

static void on_alarm(void *owner, short events)
{
    struct run *run = owner;
    (void)events;
    if (sweeper_alarm(take_fd(&run->sweep_alarm.fd)))
        run_stop_on_failure(run);
}

void sweeps_start(struct run *run)
{
    if (run->sandbox->sweeper >= 0)
        run_watch(run, &run->sweep_alarm, run->sandbox->sweeper, on_alarm);
}

void sweeps_request(struct run *run)
{
    bool wanted = run->plan->swept.count;
    run->sweep_alarm.fd = -1;
    run->sweep_notice = "";
    run_watch(run, &run->sweep, wanted ? sweeper_request(run->sandbox->state.dir) : -1, on_swept);
    if (wanted && run->sweep.fd < 0)
        sweep_failed(run);
}
