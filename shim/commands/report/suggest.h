/* From a logged run to the policy changes that it needed. */
#pragma once

#include "decide/policy/policy.h"

/*
 * Prints the smallest overlay on `policy` that would have let the run pass. `id` is an id, a prefix
 * of one, or "last". With `json` the remarks are members of one object, not comments.
 */
int suggest_policy(const struct policy *policy, const char *id, bool json);
