#include "workers/folders/meter/usage.h"

#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include "base/amounts.h"
#include "base/channel.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "lib/kernel/creds.h"
#include "workers/folders/meter/meter.h"

enum {
    SHORTEST_WAIT_MS = 10,
    LONGEST_WAIT_MS = 100,
    REST = 9, /* times its own length after each measurement, unless the limit is near */
    FAST_BYTES_PER_MS = 2 << 20,
    CONFIRMATIONS = 2,
};

/* That file lists the IPC namespace of whoever opened it. Without root, the way in leads through
 * one of the workload's processes, so it may take several tries. */
static int open_segments(struct usage_meter *meter, strings processes)
{
    for (size_t i = 0; meter->footprint.segments < 0 && i < processes.count; i++) {
        AUTO_CLOSE int ipc =
            open(path_from(member_live_thread(processes.items[i]), "ns/ipc"), O_RDONLY | O_CLOEXEC);
        if (ipc < 0 || setns(ipc, CLONE_NEWIPC) < 0)
            continue;
        meter->footprint.segments = open("/proc/sysvipc/shm", O_RDONLY | O_CLOEXEC);
        return creds_keep_only(meter->capabilities);
    }
    return 0;
}

/*
 * A child between vfork and execve shows its parent's memory a second time. That soon ends, so a
 * new peak is measured again on the same processes, and the lowest figure stands.
 */
static int measure(struct usage_meter *meter, struct meter_reading *out)
{
    struct arena_mark mark = arena_mark();
    strings processes = members_list();
    int result = open_segments(meter, processes);
    uint64_t bytes = footprint_measure(&meter->footprint, processes);
    for (int i = 0; i < CONFIRMATIONS && bytes > meter->peak && processes.count > 2; i++) {
        poll(NULL, 0, i * SHORTEST_WAIT_MS + 1);
        bytes = clamp(footprint_measure(&meter->footprint, processes), 0, bytes);
    }
    meter->peak = clamp(bytes, meter->peak, UINT64_MAX);
    *out = (struct meter_reading){bytes, meter->footprint.cpu_ms};
    arena_release(mark);
    return result;
}

static uint64_t next_wait_ms(const struct usage_meter *meter, struct meter_reading now,
                             uint64_t took_ms, uint64_t wait_ms)
{
    uint64_t safe_ms = excess(meter->setup.memory_limit, now.bytes) / FAST_BYTES_PER_MS;
    wait_ms = meter->footprint.ran ? clamp(safe_ms, took_ms, REST * took_ms) : 2 * wait_ms;
    /* The rest of the CPU time cannot be used up sooner than with every core busy. */
    wait_ms = clamp(wait_ms, 0, excess(meter->setup.cpu_limit_ms, now.cpu_ms) / meter->setup.cores);
    return clamp(wait_ms, SHORTEST_WAIT_MS, clamp(took_ms, LONGEST_WAIT_MS, INT32_MAX));
}

static int measure_until_closed(struct usage_meter *meter)
{
    bool passed = false;
    for (uint64_t wait_ms = SHORTEST_WAIT_MS;;) {
        struct meter_reading now;
        bool asked = fd_wait(meter->channel, passed ? -1 : (int)wait_ms);
        if (asked && channel_await(meter->channel, METER_MEASURE) < 0)
            return -1;
        uint64_t began = clock_monotonic_ms();
        if (measure(meter, &now) < 0)
            return -1;
        wait_ms = next_wait_ms(meter, now, clock_monotonic_ms() - began, wait_ms);
        passed = now.bytes > meter->setup.memory_limit || now.cpu_ms >= meter->setup.cpu_limit_ms;
        now.bytes = meter->peak;
        if ((asked || passed) &&
            channel_send(meter->channel, METER_READING, &now, sizeof now, NULL, 0) < 0)
            return -1;
    }
}

void *usage_meter_run(void *usage_meter)
{
    struct usage_meter *meter = usage_meter;
    meter->footprint = (struct footprint){.in_memory = meter->setup.in_memory, .segments = -1};
    measure_until_closed(meter);
    channel_send_failure(meter->channel);
    _exit(0);
}
