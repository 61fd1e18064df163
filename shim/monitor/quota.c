/* The limits that no kernel setting enforces: CPU time, disk and, without a cgroup, memory. */
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/units.h"
#include "monitor/effort.h"
#include "monitor/members.h"
#include "monitor/memory.h"
#include "monitor/run.h"
#include "workers/folders/meter/disk_meter.h"

enum {
    SHORTEST_CPU_WAIT_MS = 10,
};

static uint64_t cpu_used_ms(const struct run *run)
{
    if (cgroup_exists(&run->cgroups))
        return cgroup_cpu_ns(&run->cgroups) / 1000000;
    uint64_t used_ms = 0;
    struct arena_mark mark = arena_mark();
    strings members = members_list(run->sandbox);
    EACH(folder, members) {
        struct member_counters counters = member_counters(*folder);
        used_ms += counters.own_cpu_ms + counters.reaped_cpu_ms;
    }
    arena_release(mark);
    return used_ms;
}

static void on_cpu_clock(void *owner, short events)
{
    struct run *run = owner;
    (void)events;
    uint64_t limit = run->process->limits[LIMIT_CPU_TIME];
    uint64_t used = cpu_used_ms(run);
    if (used >= limit) {
        run_stop(run, "timeout", "cpu_time", "stopped at the CPU time limit of %s",
                 format_duration(limit));
        return;
    }
    /* The rest cannot be used up sooner than with every core busy. */
    uint64_t wait = (limit - used) / (uint64_t)sysconf(_SC_NPROCESSORS_CONF);
    run->cpu_clock.due_ms =
        clock_monotonic_ms() + (wait > SHORTEST_CPU_WAIT_MS ? wait : SHORTEST_CPU_WAIT_MS);
}

static void on_disk(void *owner, short events)
{
    struct run *run = owner;
    uint64_t bytes;
    (void)events;
    uint64_t limit = run->process->limits[LIMIT_DISK];
    if (disk_meter_result(run->disk.fd, &bytes) < 0)
        run_stop_on_failure(run);
    else if (bytes > limit)
        run_stop(run, "disk", "disk", "stopped at the disk limit of %s", format_size(limit));
    if (run->stop.reason)
        run->disk.events = 0;
}

/* Without a cgroup there is no cheap way to tell, so the sandbox is taken to be always running. */
static uint64_t sandbox_cpu_ns(const void *owner)
{
    const struct run *run = owner;
    return cgroup_exists(&run->cgroups) ? cgroup_cpu_ns(&run->cgroups) : clock_monotonic_ms();
}

static strings sandbox_processes(const void *owner)
{
    return members_list(((const struct run *)owner)->sandbox);
}

static int start_disk_meter(struct run *run)
{
    const struct hardened *plan = run->plan;
    struct disk_meter_setup *setup = NEW(struct disk_meter_setup);
    *setup = (struct disk_meter_setup){
        .root = run->sandbox->ready[READY_ROOT],
        .places = plan->disk_places,
        .upper = plan->own_layer,
        .rootfs = plan->spec.root.path,
        .limit = run->process->limits[LIMIT_DISK],
        .other_mounts = run->sandbox->delegation.folder,
        .init = run->sandbox->init,
        .cpu_ns = sandbox_cpu_ns,
        .processes = sandbox_processes,
        .effort = effort_so_far,
        .owner = run,
    };
    int meter = disk_meter_start(setup);
    if (meter >= 0)
        run_watch(run, &run->disk, meter, on_disk);
    return meter < 0 ? -1 : 0;
}

int quota_start(struct run *run)
{
    const uint64_t *limits = run->process->limits;
    run_watch(run, &run->cpu_clock, -1, on_cpu_clock);
    if (limits[LIMIT_CPU_TIME] != UNLIMITED)
        run->cpu_clock.due_ms = run->started_ms;
    if (run_is_main(run) && (effort_start() < 0 || memory_start(run) < 0))
        return -1;
    bool metered =
        run_is_main(run) && run->plan->disk_places.count && limits[LIMIT_DISK] != UNLIMITED;
    return metered ? start_disk_meter(run) : 0;
}

int quota_before_exec(struct run *main)
{
    return main->disk.fd < 0 ? 0 : disk_meter_before_exec(main->disk.fd);
}

/* A run must not get past the limit by ending before the next measurement. */
void quota_finish(struct run *run)
{
    memory_finish(run);
    if (run->disk.fd < 0 || run->stop.reason)
        return;
    if (disk_meter_request(run->disk.fd) < 0)
        run_stop_on_failure(run);
    else if (fd_wait(run->disk.fd, -1))
        on_disk(run, POLLIN);
}
