/* Jobs from stdin and results on stdout, as JSON Lines. Each job is a fork, so nothing builds up.
 */
#pragma once

#include "commands/sandbox/job.h"

enum {
    BATCH_MAX_JOBS = 256
};

/* Returns 0 once every line is answered, or 128 plus the signal that ended the batch. */
int batch_run(const struct job *defaults, const struct runner *runner, unsigned at_once);
