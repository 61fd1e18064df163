/*
 * The sweeper's files in the state folder. They are enough for teardown to sweep if the sweeper is
 * killed. The note is closed before the sweeper reads anything of a workload's, so it can be
 * trusted.
 */
#pragma once

#include "workers/folders/sweep/sweep.h"

#define SWEEPER_SOCKET "sweeper"
#define SWEEP_NOTE "sweep.json"       /* what is to be swept */
#define SWEEP_BEFORE "sweep.before"   /* what was there; locked for as long as the sweeper lives */
#define SWEEP_REPORTS "sweep.reports" /* see reports.h */

int sweep_note_write(int state_dir, const struct sweep *sweep);
/* Fills in a sweep whose folders are not open yet. */
int sweep_note_read(int state_dir, struct sweep *out);
