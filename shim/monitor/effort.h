/* What the monitors tell the meter of the work that the sandbox has done. */
#pragma once

#include <linux/seccomp.h>

#include "monitor/run.h"
#include "workers/folders/meter/members.h"

/* The first call makes it, and must come before any fork that uses it. NULL on failure. */
const struct effort_ledger *effort_ledger(void);
/* Call these once the run's exit report has come. */
void effort_end_exec(const struct run *exec);
void effort_end_main(const struct run *main);

/*
 * Judges a fallocate call: 0 lets it go ahead, and anything else is its errno. Sets *resume_ms to
 * the time before which no further call may be answered, or to 0.
 */
int effort_reserve(const struct run *run, const struct seccomp_notif *call, uint64_t *resume_ms);
