/*
 * The meter is the worker that measures what no kernel setting bounds: what a sandbox adds to disk
 * and, if it has no cgroup, its memory and CPU time. Each of the two has a channel to the monitor.
 *
 *   monitor ── MEASURE ─▶ meter     as when the workload has exited
 *   monitor ── EXEC ────▶ meter     before a later process starts
 *   monitor ◀── READING ─ meter     the answer to MEASURE, or unasked once a limit is passed
 */
#pragma once

#include "workers/folders/meter/disk_meter.h"
#include "workers/folders/meter/members.h"
#include "workers/folders/meter/usage.h"

enum meter_message {
    METER_READING = 1, /* struct meter_reading */
    METER_MEASURE,
    METER_EXEC,
};

/* Any value is sound, as the monitor only compares it with a limit. */
struct meter_reading {
    uint64_t bytes; /* added to disk, or the peak of memory */
    uint64_t cpu_ms;
};

struct meter_setup {
    int root;        /* the sandbox's, as its processes see it */
    int mounts;      /* its mount namespace */
    int cpu_counter; /* its cgroup's, or -1 */
    pid_t init;
    bool delegated;
    const struct effort_ledger *ledger;
    struct disk_meter_setup *disk;   /* or NULL. The meter fills in the functions. */
    const struct usage_setup *usage; /* or NULL */
};

/* Each is -1 if that is not measured. The meter ends when one is closed. */
struct meter_channels {
    int disk, usage;
};

/* The monitor's side, in meter_link.c. Call this before the workload runs. It waits for nothing: a
 * meter that cannot confine itself says so on its channels. */
int meter_start(const struct meter_setup *setup, struct meter_channels *out);
/* For a channel that is readable. It fails if the meter has failed or ended. */
int meter_receive(int channel, struct meter_reading *out);

/* The meter's side. `disk` is NULL if the setup's is. */
_Noreturn void meter_main(const struct meter_setup *setup, struct disk_meter *disk,
                          struct meter_channels channels);
