/* The signals that ask a command to stop. */
#pragma once

/*
 * Blocks those that the caller did not ignore, as nohup does, and returns a signalfd for them and
 * for `also`, which may be 0.
 */
int interrupts_capture(int also);
/* Unblocks every signal. What the caller ignored stays ignored. */
void interrupts_release(void);
