/* The monitor's side of the sweep. What a dead sweeper has left undone is teardown's to do. */
#include "base/fd.h"
#include "monitor/run.h"

static void on_swept(void *owner, short events)
{
    struct run *run = owner;
    const struct state *state = &run->sandbox->state;
    (void)events;
    if (sweeper_result(run->sweep.fd, &run->sweep_notice) < 0)
        run_stop_on_failure(run);
    if (sweeper_log(state->dir, state->id, &state->audit) < 0)
        run_stop_on_failure(run);
    close_fd(&run->sweep.fd);
}

static void on_alarm(void *owner, short events)
{
    struct run *run = owner;
    (void)events;
    if (sweeper_alarm(take_fd(&run->sweep_alarm.fd)) < 0)
        run_stop_on_failure(run);
}

void sweeps_start(struct run *run)
{
    int sweeper = run->sandbox->sweeper;
    if (sweeper < 0)
        return;
    run_watch(run, &run->sweep_alarm, sweeper, on_alarm);
    /* The sweeper started before there was a cgroup to pace itself by. */
    AUTO_CLOSE int counter = cgroup_exists(&run->cgroups) ? cgroup_cpu_open(&run->cgroups) : -1;
    if (counter >= 0 && sweeper_give_counter(sweeper, counter) < 0)
        run_stop_on_failure(run);
}

void sweeps_request(struct run *run)
{
    bool wanted = run->plan->swept.count;
    run->sweep_alarm.fd = -1;
    run->sweep_notice = "";
    run_watch(run, &run->sweep, wanted ? sweeper_request(run->sandbox->state.dir) : -1, on_swept);
    if (wanted && run->sweep.fd < 0)
        run_stop_on_failure(run);
}
