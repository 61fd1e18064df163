/* Using files on a workload's behalf, with its rights and not with root's. */
#pragma once

#include "decide/harden/harden.h"

/* Until rights_restore, which must follow a failure too. Sets errno only. */
int rights_assume(const struct launch_process *process);
void rights_restore(void); /* keeps errno */

/* What the workload would find at `path`, as an O_PATH descriptor. Sets errno only. */
int rights_find(const struct launch_process *process, int root, const char *path);
/* The same, opened for reading as image_read_found does. */
int rights_open(const struct launch_process *process, int root, const char *path,
                struct stat *file);
