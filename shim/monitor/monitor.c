#include "monitor/monitor.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/process.h"
#include "monitor/effort.h"
#include "monitor/records.h"
#include "monitor/run.h"

enum {
    INIT_EXIT_MS = 100
};

static int leave_creator(void)
{
    if (setsid() < 0 || chdir("/") < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return fail_errno("leave the caller's session");
    return detach_stdio();
}

static int finish_creating(struct run *run, const struct monitor_setup *setup, int *furnished)
{
    struct furnisher furnisher = setup->furnisher;
    struct message ready;
    if (!(run->sandbox->news = shared_memory(sizeof *run->sandbox->news)) || !effort_ledger())
        return -1;
    /* The worker confines itself while init builds the root. */
    if (leave_creator() < 0 || streams_start(run, setup->streams) < 0 ||
        privileges_prepare(run->plan) < 0 || channel_expect(run->parent.fd, SYNC_READY, &ready) < 0)
        return -1;
    memcpy(run->sandbox->ready, ready.fds, sizeof run->sandbox->ready);
    if (furnisher.furnish &&
        (*furnished = furnisher.furnish(furnisher.owner, run->plan, ready.fds[READY_ROOT])) < 0)
        return -1;
    if (run_prepare(run) < 0)
        return -1;
    /* It then gets ready while the engine is on its way to `start`, unless hooks must come between.
     */
    bool early = !run->missing_program && !run->plan->spec.hooks[HOOK_START_CONTAINER].count;
    if ((early && run_make_ready(run) < 0) || programs_start(run) < 0)
        return -1;
    return record_create(run->plan);
}

bool monitor_sandbox(struct monitor_setup *setup)
{
    struct sandbox *sandbox = &setup->sandbox;
    struct run *run = NEW(struct run);
    memset(sandbox->ready, -1, sizeof sandbox->ready);
    memcpy(sandbox->limits, sandbox->plan->main.limits, sizeof sandbox->limits);
    run_init(run, sandbox, &sandbox->plan->main, setup->parent, setup->client, setup->marker);
    run->streams.outer = setup->streams; /* so that a failure closes them */

    int furnished = -1;
    if (finish_creating(run, setup, &furnished) < 0) {
        run_abort(run, 1);
        channel_send_failure(run->client.fd);
        return true;
    }
    if (channel_send(run->client.fd, CONTROL_OK, NULL, 0, &furnished, furnished >= 0) < 0)
        ending_unstarted(run, 128 + SIGKILL);
    close_fd(&furnished);
    if (!setup->attached)
        close_fd(&run->client.fd);

    sweeps_start(run);
    requests_start(run, setup->control);
    while (run->phase != PHASE_REPORTED)
        run_turn(run);
    requests_stop();
    bool told =
        !setup->attached || channel_send(run->client.fd, CONTROL_OUTCOME, &run->verdict.outcome,
                                         sizeof run->verdict.outcome, NULL, 0) == 0;
    /* This process's exit tears the namespaces down, and would take the CPU that init's needs. */
    process_ended(sandbox->init, INIT_EXIT_MS);
    return told;
}
