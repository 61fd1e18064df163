/* Measures what a sandbox adds to disk, on a thread of its own so that no walk delays a deadline.
 */
#pragma once

#include "base/text.h"

struct disk_meter_setup {
    int root;           /* the sandbox's root, as its processes see it */
    strings places;     /* writable mounts under it that are backed by disk */
    const char *upper;  /* the host folder that holds the root's own layer, or NULL */
    const char *rootfs; /* the root's path on the host, or NULL */
    uint64_t limit;
    /* Called on the meter's thread. */
    uint64_t (*cpu_ns)(const void *owner);        /* advances whenever the sandbox runs */
    size_t (*pids)(const void *owner, int **out); /* its processes, in the thread's arena */
    const void *owner;
};

/* Call it before the workload runs. Returns a descriptor that is readable once the limit is passed,
 * or the meter has failed. The thread lasts as long as the process. */
int disk_meter_start(const struct disk_meter_setup *setup);
/* After that: 0 with the bytes added, or the meter's failure. */
int disk_meter_result(int meter, uint64_t *bytes);
