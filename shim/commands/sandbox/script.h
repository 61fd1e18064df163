/* Code in one of the policy's languages, as a read-only script outside the workspace. */
#pragma once

#include "commands/sandbox/job.h"

struct script {
    strings command, env;
    mount_list mounts;
};

/* NULL, with the known names in the failure, if the policy has no such language. */
const struct language *script_language(const struct policy *policy, const char *name);
int script_prepare(const struct job *job, const struct policy *policy, struct script *out);
