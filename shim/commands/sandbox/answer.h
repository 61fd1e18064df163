/* The answer to one line of a batch. Each is a line of JSON that is appended to `out`. */
#pragma once

#include "commands/sandbox/job.h"

/* Runs the job, in a process made for it alone. Returns whether it succeeded. */
bool answer_line(struct bytes text, uint64_t number, const struct job *defaults,
                 const struct runner *runner, struct buffer *out);
/* For the failure that was recorded last. */
void answer_failure(uint64_t number, const struct runner *runner, struct buffer *out);
