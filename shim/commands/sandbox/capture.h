/* Running a job with its output kept in memory, up to a size. */
#pragma once

#include "commands/sandbox/result.h"

/* Its stdin is this process's. A failure becomes the result. An interrupt kills the workload. */
void capture_job(const struct job *job, const struct runner *runner, struct result *out);
