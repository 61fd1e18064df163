/* It measures on a thread of its own, since reading a process's /proc can wait for that process. */
#include "monitor/memory.h"

#include <pthread.h>
#include <sys/eventfd.h>

#include "base/amounts.h"
#include "base/clock.h"
#include "base/thread.h"
#include "base/units.h"
#include "monitor/footprint.h"
#include "monitor/members.h"

enum {
    SHORTEST_WAIT_MS = 10,
    LONGEST_WAIT_MS = 100,
    REST = 9, /* times its own length after each measurement, unless the limit is near */
    FAST_BYTES_PER_MS = 2 << 20,
    CONFIRMATIONS = 2,
};

static struct {
    pthread_mutex_t lock;
    struct footprint footprint;
    _Atomic uint64_t peak;
    struct watch passed;
} meter = {.lock = PTHREAD_MUTEX_INITIALIZER};

/*
 * A child between vfork and execve shows its parent's memory a second time. That soon ends, so a
 * new peak is measured again on the same processes, and the lowest figure stands.
 */
static uint64_t measure(const struct sandbox *sandbox)
{
    struct arena_mark mark = arena_mark();
    pthread_mutex_lock(&meter.lock);
    strings processes = members_list(sandbox);
    uint64_t bytes = footprint_measure(&meter.footprint, processes);
    for (int i = 0; i < CONFIRMATIONS && bytes > meter.peak && processes.count > 2; i++) {
        poll(NULL, 0, i * SHORTEST_WAIT_MS + 1);
        bytes = clamp(footprint_measure(&meter.footprint, processes), 0, bytes);
    }
    meter.peak = clamp(bytes, meter.peak, UINT64_MAX);
    pthread_mutex_unlock(&meter.lock);
    arena_release(mark);
    return bytes;
}

static void *watch_memory(void *owner)
{
    const struct sandbox *sandbox = owner;
    uint64_t limit = sandbox->plan->main.limits[LIMIT_MEMORY];
    for (uint64_t wait_ms = SHORTEST_WAIT_MS;;) {
        poll(NULL, 0, (int)wait_ms);
        uint64_t began = clock_monotonic_ms(), bytes = measure(sandbox);
        if (bytes > limit)
            break;
        uint64_t took_ms = clock_monotonic_ms() - began;
        uint64_t safe_ms = (limit - bytes) / FAST_BYTES_PER_MS;
        wait_ms = meter.footprint.ran ? clamp(safe_ms, took_ms, REST * took_ms) : 2 * wait_ms;
        wait_ms = clamp(wait_ms, SHORTEST_WAIT_MS, clamp(took_ms, LONGEST_WAIT_MS, INT32_MAX));
    }
    eventfd_write(meter.passed.fd, 1);
    return NULL;
}

void memory_stop(struct run *run)
{
    run_stop(run, "oom", "memory", "stopped at the memory limit of %s",
             format_size(run->sandbox->limits[LIMIT_MEMORY]));
}

static void on_passed(void *owner, short events)
{
    (void)events;
    meter.passed.events = 0;
    memory_stop(owner);
}

int memory_start(struct run *run)
{
    if (!run->plan->request.without_cgroup)
        return 0;
    meter.footprint = (struct footprint){.sandbox = run->sandbox, .segments = -1};
    run_watch(run, &meter.passed, eventfd(0, EFD_CLOEXEC), on_passed);
    if (meter.passed.fd < 0 || thread_start(watch_memory, run->sandbox) < 0)
        return fail_errno("start the memory meter");
    return 0;
}

void memory_finish(struct run *run)
{
    if (!meter.footprint.sandbox)
        return;
    measure(run->sandbox);
    if (meter.peak > run->process->limits[LIMIT_MEMORY])
        memory_stop(run);
    /* The kernel knows the largest single process, however briefly it was that large. */
    run->exit.memory_peak_bytes = clamp(meter.peak, run->exit.memory_peak_bytes, UINT64_MAX);
}
