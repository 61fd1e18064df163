#pragma once

#include "monitor/run.h"

/* Stops the run at its memory limit, with a cgroup or without. */
void memory_stop(struct run *run);
