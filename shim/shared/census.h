/* Finds every file that may be charged to a sandbox: those with names, and those that it holds. */
#pragma once

#include "shared/account.h"
#include "shared/disk_meter.h"

struct place {
    int fd;
    uint64_t mount;
    bool on_layer;  /* what is added to it lands in `upper` */
    bool unwatched; /* it may have been written to before it was marked */
    uint64_t used;  /* of its filesystem, when last looked at */
};

struct census {
    struct disk_meter_setup setup;
    LIST(struct place) places;
    int group; /* reports writes through the places' mounts; -1 if it cannot */
    struct account account;
    bool saw_unreadable; /* without root: a new folder that could not be looked into */
    /* Called every few hundred files. */
    void (*pause)(struct census *census);
    size_t files;
};

/* Takes `fd`, the top of a mount, and marks that mount. Sets errno only. */
struct place *census_add_place(struct census *census, int fd, struct statx *top);
/* Notes all that it finds in the account. It may stop early once the limit is certainly passed. */
int census_take(struct census *census);
