/* Measures what a sandbox adds to disk, on a thread of its own so that no walk delays a deadline.
 */
#pragma once

#include "base/text.h"

struct disk_meter_setup {
    int root;           /* the sandbox's root, as its processes see it */
    strings places;     /* writable mounts under it that are backed by disk */
    const char *upper;  /* the host folder that holds the root's own layer, or NULL */
    const char *rootfs; /* the root's path on the host, or NULL */
    bool other_mounts;  /* it writes through copies of those mounts, which cannot be watched */
    uint64_t limit;
    /* Called on the meter's thread. */
    uint64_t (*cpu_ns)(const void *owner);        /* advances whenever the sandbox runs */
    size_t (*pids)(const void *owner, int **out); /* its processes, in the thread's arena */
    const void *owner;
};

/* Call it before the workload runs. Returns a descriptor that is readable once the limit is passed,
 * or the meter has failed. The thread lasts as long as the process, and so must the caller's arena.
 */
int disk_meter_start(const struct disk_meter_setup *setup);
/* After that: 0 with the bytes added, or the meter's failure. The limit is passed if they exceed
 * it. */
int disk_meter_result(int meter, uint64_t *bytes);
/* Asks for a measurement now, as when a process has exited. The descriptor then becomes readable
 * whether or not the limit is passed. Requests that overlap may share one answer. */
int disk_meter_request(int meter);
/* Call it before a later process starts, so that what was copied in meanwhile counts as old. */
int disk_meter_before_exec(int meter);
