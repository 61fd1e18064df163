/* Measures what a sandbox adds to disk. */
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
    /* These are free to use the arena. */
    uint64_t (*cpu_ns)(void);      /* advances whenever the sandbox runs */
    strings (*processes)(void);    /* their folders in /proc; NULL if they cannot be seen */
    struct effort (*effort)(void); /* since the start */
};

typedef LIST(int) descriptor_list;

/* Opens the places and marks them, so call it before the workload runs. It walks nothing. */
struct disk_meter *disk_meter_prepare(const struct disk_meter_setup *setup);
bool disk_meter_has_marks(const struct disk_meter *meter);
/* All that it uses, also those that the setup lent it. Some may be -1. */
descriptor_list disk_meter_descriptors(const struct disk_meter *meter);
/* Closes those that it opened. */
void disk_meter_close(struct disk_meter *meter);

/* In a fork, while it can still mount: gives up the last descriptor that leads to the host. */
int disk_meter_detach(struct disk_meter *meter);
/* Serves the channel as meter.h describes, until that is closed. */
void disk_meter_run(struct disk_meter *meter, int channel);
