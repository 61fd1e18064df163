/* One run of `sandbox`: a spec built from flags, through the same hardening and launch as any
 * other. */
#pragma once

#include "policy/policy.h"
#include "state/control.h"

#define WORKSPACE "/workspace"

struct job {
    strings command;
    const char *workspace; /* on the host, or NULL */
    strings inputs;        /* PATH or PATH:DEST */
    strings env;           /* NAME=VALUE */
    const char *session, *rootfs, *signature;
    const char *limits[LIMIT_COUNT]; /* as typed; NULL for the policy's default */
    const char *code_path, *code;    /* a read-only file to place in the sandbox, or NULL */
    bool terminal;
};

const char *job_new_id(void);
/* `streams` is the workload's stdin, stdout and stderr, or NULL for this process's own. */
int job_run(const struct job *job, const char *id, const struct policy *policy,
            const char *state_root, const int *streams, struct outcome *out);
