/* The signals that ask a command to stop. */
#pragma once

#include <sys/types.h>

/* From now on the end of `parent` comes as SIGTERM, at once if it has ended already. */
void interrupts_follow(pid_t parent);
/* Blocks those that the caller did not ignore, as nohup does, and returns a signalfd for them. */
int interrupts_capture(void);
/* Unblocks every signal. What the caller ignored stays ignored. */
void interrupts_release(void);
