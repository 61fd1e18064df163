/* One run of `sandbox`: a spec made from flags or a batch line, hardened like any other. */
#pragma once

#include "commands/sandbox/view.h"
#include "decide/policy/policy.h"
#include "launch/sandbox.h"
#include "lib/state/control.h"

enum {
    JOB_MAX_CODE_BYTES = 16 << 20,
    JOB_MAX_FILES = 1000,
    JOB_MAX_KEPT_BYTES = 256 << 20,
};

struct bytes {
    const char *data;
    size_t size;
};

struct job_file {
    const char *path; /* relative and clean */
    struct bytes content;
    bool executable;
};
typedef LIST(struct job_file) job_files;

struct job {
    strings command;             /* with a language, the script's arguments */
    const char *language, *code; /* both or neither */
    strings workspaces;          /* on the host; the first is the working directory */
    strings inputs;              /* PATH or PATH:DEST */
    strings env;                 /* NAME=VALUE */
    const char *session, *rootfs, *signature;
    const char *limits[LIMIT_COUNT]; /* as typed; NULL for the policy's default */
    bool terminal, from_batch;

    /* For a run that ends in a JSON result. */
    uint64_t keep, keep_files; /* bytes of each stream, and of all returned files together */
    job_files files;           /* put in the workspace first */
    strings outputs;           /* patterns for the files whose content is returned */
};

/* What all the jobs of one command share. */
struct runner {
    const struct policy *policy;
    const char *state_root;
    bool without_cgroup;
};

int runner_prepare(const struct policy *policy, const char *state_root, struct runner *out);

const char *job_new_id(void);
/* It takes over the streams. */
int job_create(const struct job *job, const char *id, const struct runner *runner,
               struct outer_streams streams, struct furnisher furnisher,
               struct sandbox_handle *out);
/* Stands in for the command, with this process's own streams and signals. */
int job_run(const struct job *job, const struct runner *runner, struct outcome *out);
