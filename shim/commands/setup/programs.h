/* Finding and running programs, for setup and doctor. */
#pragma once

#include "base/text.h"

/* This binary, with links resolved. NULL on failure. */
const char *program_self(void);
/* On PATH or in the system's folders. NULL if it is not installed. */
const char *program_find(const char *name);
/* *output is its stdout. If it fails or hangs, the failure is the last line of its stderr. */
int program_run(const char *path, strings args, const char **output);
