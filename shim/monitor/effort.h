/* The most that the sandbox itself can have added to disk, by the kernel's counters. */
#pragma once

#include <linux/seccomp.h>

#include "monitor/run.h"
#include "workers/folders/meter/disk_meter.h"

/* Call it before any exec's supervisor is forked. */
int effort_start(void);
/* In an exec's supervisor, when its only child, the parent, reports the exit. */
void effort_end_exec(const struct run *exec);
/* For the disk meter's thread. `owner` is the main run. */
struct effort effort_so_far(const void *owner);

/*
 * Judges a fallocate call: 0 lets it go ahead, and anything else is its errno. Sets *resume_ms to
 * the time before which no further call may be answered, or to 0.
 */
int effort_reserve(const struct run *run, const struct seccomp_notif *call, uint64_t *resume_ms);
