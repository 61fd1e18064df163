/* Makes the pipes or the terminal between a workload and its stream worker. It reads none of them.
 */
#pragma once

#include "monitor/run.h"

/* Which of the caller's streams the worker is to carry; -1 for the others. */
void stream_ends_choose(struct run *run, int carried[3]);
/* `inner` gets the workload's ends and `ours` the worker's, unless a delegate makes a terminal. */
int stream_ends_open(struct run *run, int inner[3], int ours[CARRIED_FDS]);
/* The worker's ends of that terminal, once the delegate has started. */
int stream_ends_take_console(struct run *run, int ours[CARRIED_FDS]);
