/* One line of a batch, from bytes to a job. Nothing here touches the system. */
#pragma once

#include "commands/sandbox/job.h"

struct job_line {
    const struct json *id; /* a string or a number, or NULL */
    struct job job;
    struct bytes input; /* the workload's stdin */
};

bool job_line_is_blank(const char *text, size_t size);
/* The line's values replace those of `defaults`. `out->id` may be set after a failure too. */
int job_line_read(const char *text, size_t size, const struct job *defaults, struct job_line *out);
/* A size for `keep` or `keep_files`. */
int job_check_kept_size(uint64_t size);
