/* The workspace of a run that ends in a JSON result: files put in before, and found after. */
#pragma once

#include <time.h>

#include "base/key_table.h"
#include "commands/sandbox/job.h"

struct workspace {
    const struct job *job;
    struct timespec since; /* what changes later is the run's doing */
    const struct launch_process *process;
    LIST(struct searched {
        int top;
        const char *inside; /* its path in the sandbox */
        bool first;         /* it is the working directory, whose files have relative paths */
    })
    places;
    strings passed_over;      /* paths in the sandbox */
    struct key_table folders; /* each that was there at the start, by path and inode */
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
/* It writes the job's files, and hands back the sandbox's root. */
struct furnisher workspace_furnisher(const struct workspace *workspace);
/* Before the workload runs: takes hold of the writable folders, and notes what is in them. */
int workspace_open(struct workspace *workspace, const struct plan *plan, int root);
/* Regular files only, with the workload's rights. No link is followed. */
void workspace_collect(struct workspace *workspace, struct produce *out);
void workspace_close(struct workspace *workspace);
