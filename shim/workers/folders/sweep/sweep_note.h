/*
 * The sweeper's note in the state folder: enough for `delete` to sweep if the sweeper is killed.
 * The sweeper holds a lock on it for as long as it lives.
 */
#pragma once

#include "workers/folders/sweep/sweep.h"

#define SWEEPER_SOCKET "sweeper"

/* Returns the locked note. */
int sweep_note_write(int state_dir, const struct sweep *sweep);
/* Says that the last sweep is over. A failure's sentence is left for sweep_note_settle. */
void sweep_note_close(int state_dir, int note, int result);
/* Waits for the lock, and does what the note leaves to do. */
int sweep_note_settle(int state_dir, const char *id, const struct audit_settings *audit,
                      const char **notice);
