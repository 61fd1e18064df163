/* The limits that no kernel setting enforces: CPU time, disk and, without a cgroup, memory. */
#include <unistd.h>

#include "base/amounts.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/units.h"
#include "lib/cgroup/pacing.h"
#include "monitor/effort.h"
#include "monitor/memory.h"
#include "monitor/run.h"
#include "workers/folders/meter/meter.h"

enum {
    SHORTEST_CPU_WAIT_MS = 10,
};

/* The meter's readings of memory and CPU time. A sandbox that needs them can have no exec. */
static struct watch usage = {.fd = -1};
static uint64_t memory_peak;

void memory_stop(struct run *run)
{
    run_stop(run, REASON_OOM, limit_types[LIMIT_MEMORY].name, "stopped at the memory limit of %s",
             format_size(run->sandbox->limits[LIMIT_MEMORY]));
}

static void stop_at_cpu_limit(struct run *run)
{
    run_stop(run, REASON_TIMEOUT, limit_types[LIMIT_CPU_TIME].name,
             "stopped at the CPU time limit of %s",
             format_duration(run->process->limits[LIMIT_CPU_TIME]));
}

static uint64_t cores(void)
{
    return (uint64_t)sysconf(_SC_NPROCESSORS_CONF);
}

static void on_cpu_clock(void *owner, short events)
{
    struct run *run = owner;
    (void)events;
    uint64_t limit = run->process->limits[LIMIT_CPU_TIME];
    uint64_t used = cgroup_cpu_ns(&run->cgroups) / 1000000;
    if (used >= limit) {
        stop_at_cpu_limit(run);
        return;
    }
    /* The rest cannot be used up sooner than with every core busy. */
    uint64_t wait = (limit - used) / cores();
    run->cpu_clock.due_ms =
        clock_monotonic_ms() + (wait > SHORTEST_CPU_WAIT_MS ? wait : SHORTEST_CPU_WAIT_MS);
}

static bool take_reading(struct run *run, struct watch *watch, struct meter_reading *out)
{
    if (meter_receive(watch->fd, out) == 0)
        return true;
    run_stop_on_failure(run);
    close_fd(&watch->fd);
    return false;
}

static void on_disk(void *owner, short events)
{
    struct run *run = owner;
    struct meter_reading added;
    (void)events;
    uint64_t limit = run->process->limits[LIMIT_DISK];
    if (take_reading(run, &run->disk, &added) && added.bytes > limit)
        run_stop(run, REASON_DISK, limit_types[LIMIT_DISK].name, "stopped at the disk limit of %s",
                 format_size(limit));
}

static void on_usage(void *owner, short events)
{
    struct run *run = owner;
    struct meter_reading used;
    (void)events;
    if (!take_reading(run, &usage, &used))
        return;
    memory_peak = used.bytes;
    if (used.bytes > run->process->limits[LIMIT_MEMORY])
        memory_stop(run);
    else if (used.cpu_ms >= run->process->limits[LIMIT_CPU_TIME] && run->phase == PHASE_RUNNING)
        stop_at_cpu_limit(run);
}

static struct usage_setup *usage_setup_for(const struct run *run)
{
    const uint64_t *limits = run->process->limits;
    struct usage_setup *setup = NEW(struct usage_setup);
    *setup = (struct usage_setup){limits[LIMIT_MEMORY], limits[LIMIT_CPU_TIME], cores(), {0}};
    EACH(mount, run->plan->spec.mounts)
        if (mount->kind == MOUNT_FILESYSTEM && text_equal(mount->type, "tmpfs"))
            strings_add(&setup->in_memory, mount->destination);
    return setup;
}

static int start_meter(struct run *run, int cpu_counter)
{
    const struct plan *plan = run->plan;
    const struct sandbox *sandbox = run->sandbox;
    struct disk_meter_setup disk = {
        .root = sandbox->ready[READY_ROOT],
        .places = plan->disk_places,
        .upper = plan->own_layer,
        .rootfs = plan->spec.root.path,
        .limit = run->process->limits[LIMIT_DISK],
        .other_mounts = plan->inside_is_hidden,
        .init = sandbox->init,
    };
    struct meter_setup setup = {
        .root = sandbox->ready[READY_ROOT],
        .mounts = sandbox->ready[READY_MOUNTS],
        .cpu_counter = cpu_counter,
        .init = sandbox->state.init.pid,
        .delegated = plan->inside_is_hidden,
        .ledger = effort_ledger(),
        .disk = disk.places.count && disk.limit != UNLIMITED ? &disk : NULL,
        .usage = plan->request.without_cgroup ? usage_setup_for(run) : NULL,
    };
    struct meter_channels channels = {-1, -1};
    if (!setup.ledger || ((setup.disk || setup.usage) && meter_start(&setup, &channels) < 0))
        return -1;
    run_watch(run, &run->disk, channels.disk, on_disk);
    run_watch(run, &usage, channels.usage, on_usage);
    return 0;
}

int quota_start(struct run *run)
{
    bool has_cgroup = cgroup_exists(&run->cgroups);
    run_watch(run, &run->cpu_clock, -1, on_cpu_clock);
    if (has_cgroup && run->process->limits[LIMIT_CPU_TIME] != UNLIMITED)
        run->cpu_clock.due_ms = run->started_ms;
    int cpu_counter = has_cgroup ? cgroup_cpu_open(&run->sandbox->state.cgroups) : -1;
    pacing_use_counter(cpu_counter);
    return run_is_main(run) ? start_meter(run, cpu_counter) : 0;
}

/* What was copied in meanwhile must not be charged to the exec. */
int quota_before_exec(struct run *main)
{
    return main->disk.fd < 0 ? 0 : channel_say(main->disk.fd, METER_EXEC);
}

static void read_once_more(struct run *run, struct watch *watch)
{
    if (watch->fd < 0)
        return;
    /* If the meter has failed already, its answer says why. */
    if (channel_say(watch->fd, METER_MEASURE) < 0 && !error_is(FAILURE_PEER_GONE))
        run_stop_on_failure(run);
    else if (fd_wait(watch->fd, -1))
        watch->ready(run, POLLIN);
}

/* A run must not get past a limit by ending before the next measurement. */
void quota_finish(struct run *run)
{
    if (!run_is_main(run))
        return;
    read_once_more(run, &usage); /* files in tmpfs stay after the exit */
    /* The kernel knows the largest single process, however briefly it was that large. */
    run->exit.memory_peak_bytes = clamp(memory_peak, run->exit.memory_peak_bytes, UINT64_MAX);
    if (!run->stop.reason)
        read_once_more(run, &run->disk);
    close_fd(&usage.fd);
    close_fd(&run->disk.fd);
}
