/* The memory limit of a sandbox that has no cgroup: it is measured, and stopped when over. */
#pragma once

#include "monitor/run.h"

/* These do nothing for a sandbox that has a cgroup. */
int memory_start(struct run *run);
/* Measures once more, since files in tmpfs stay after the exit, and notes the peak. */
void memory_finish(struct run *run);

/* With a cgroup or without. */
void memory_stop(struct run *run);
