/* From a hardened spec to a sandbox that is created and waiting. */
#pragma once

#include "launch/sandbox.h"

/* A failure is logged as a refusal, and leaves nothing behind. */
int launch(struct hardened *hardened, const struct launch_options *options,
           struct sandbox_handle *out);
