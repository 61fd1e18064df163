/* Measures what a sandbox adds to disk, on a thread of its own so that no walk delays a deadline.
 */
#pragma once

#include "base/text.h"

enum {
    FAST_WRITER_BYTES_PER_MS = 4 << 20
};

/* The most that a sandbox can have written, and the most names that it can have made. */
struct effort {
    uint64_t bytes, names;
};

struct disk_meter_setup {
    int root;           /* the sandbox's root, as its processes see it */
    strings places;     /* writable mounts under it that are backed by disk */
    const char *upper;  /* the host folder that holds the root's own layer, or NULL */
    const char *rootfs; /* the root's path on the host, or NULL */
    bool other_mounts;  /* it writes through copies of those mounts, which cannot be watched */
    int init;           /* a pidfd of a process in the sandbox's PID namespace, or -1 */
    uint64_t limit;
    /* Called on the meter's thread, and free to use its arena. */
    uint64_t (*cpu_ns)(const void *owner);      /* advances whenever the sandbox runs */
    strings (*processes)(const void *owner);    /* their folders in /proc */
    struct effort (*effort)(const void *owner); /* since the start */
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
/* Call it before a later process starts, so that what was copied in meanwhile is not charged. */
int disk_meter_before_exec(int meter);
