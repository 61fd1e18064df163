/* The workspace of a run that ends in a JSON result: files put in before, and found after. */
#pragma once

#include <time.h>

#include "sandbox/job.h"

struct workspace {
    const struct job *job;
    struct timespec since; /* what changes later is the run's doing */
};

struct produced_file {
    const char *path;
    uint64_t size;
    struct bytes content; /* has no data unless it was wanted */
    const char *problem;  /* why a wanted content is left out, or NULL */
};

struct produce {
    LIST(struct produced_file) files; /* sorted by path */
    bool truncated;
};

void workspace_begin(const struct job *job, struct workspace *out);
/* It writes the job's files, and hands back the workspace as the sandbox has it. */
struct furnisher workspace_furnisher(const struct workspace *workspace);
/* Regular files only, with the rights of `process`. No link is followed, and nothing else is
 * opened. */
void workspace_collect(const struct workspace *workspace, const struct launch_process *process,
                       int top, struct produce *out);
