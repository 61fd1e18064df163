/* Finds every file that may be charged to a sandbox: those with names, and those that it holds. */
#pragma once

#include "workers/folders/meter/account.h"
#include "workers/folders/meter/disk_meter.h"
#include "workers/folders/meter/large_files.h"
#include "workers/folders/meter/witness.h"

struct metered_place {
    int fd;
    uint64_t mount;
    bool on_layer;  /* what is added to it lands in `upper` */
    bool witnessed; /* the names that the sandbox makes in it are counted */
    bool unwatched; /* it may have been written to before it was marked */
};

/* What places lie on. A folder with a quota reports the quota's space, so it counts as another. */
struct metered_filesystem {
    int fd; /* that of its first place */
    dev_t device;
    uint32_t project;
    uint64_t blocks;
    uint64_t used_at_first, used;
};

struct census {
    struct disk_meter_setup setup;
    LIST(struct metered_place) places;
    LIST(struct metered_filesystem) filesystems;
    int group;         /* reports writes through the places' mounts; -1 if it cannot */
    int own_fds;       /* /proc/self/fd, through which marks are set; -1 without root */
    int upper, merged; /* the root's own layer and the root that it is part of, or -1 */
    bool has_root;     /* so no folder is closed to it */
    struct witness witness;
    struct account account;
    struct large_files large;
    /* There is a place that it cannot look into: descriptors in transit on a socket or, without
     * root, a closed folder. */
    bool saw_hiding_place;
    bool saw_open_holes; /* a mapping can fill those with no report */
    /* Called every few hundred files. */
    void (*pause)(struct census *census);
    size_t files;
};

/* The name of a descriptor in `own_fds`. */
struct descriptor_name {
    char text[12];
};
struct descriptor_name number_of(int fd);

/* Takes `fd`, the top of a mount, and marks that mount. Sets errno only. */
struct metered_place *census_add_place(struct census *census, int fd, struct statx *top);
/* Adds opens to what the marks report, or takes them off again. False if it cannot. */
bool census_report_opens(const struct census *census, bool wanted);
/* The evidence that comes from where a file lies. */
unsigned census_evidence(const struct census *census, const struct statx *file);
/* Notes the files that its processes have open or mapped. */
void census_scan_processes(struct census *census);
/* Notes all that it finds in the account. It may stop early once the limit is certainly passed. */
int census_take(struct census *census);

/* Whether descriptors are in transit on a socket, given by its name in a /proc/PID/fd. */
bool carries_descriptors(int descriptors, const char *number);
