/* OCI hooks. */
#pragma once

#include "lib/state/state.h"

/* Runs them in order with the state on stdin, and stops at the first that fails. */
int hooks_run(hook_list hooks, enum hook_stage stage, const struct state *state,
              enum status status);
