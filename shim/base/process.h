/* Processes, named by pidfd wherever a pid could be reused. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/*
 * fork() with clone3 flags, for a process with one thread. `cgroup` is a v2 folder to be born in,
 * or -1. `pidfd` may be NULL. Sets errno only, as do the next two.
 */
pid_t process_fork(uint64_t flags, int cgroup, int *pidfd);
int process_open(pid_t pid);
int process_signal(int pidfd, int signal);

/* Zeroed memory that later forks share. NULL on failure. */
void *shared_memory(size_t size);
/* The same for memory that workers keep as well. Whoever reads it must not trust it. */
void *shared_memory_for_workers(size_t size);
/* In a new worker, for a piece from shared_memory that this one worker needs. */
void shared_memory_keep(const void *memory);
void shared_memory_free(void *memory, size_t size);
/* In a new worker: unmaps all that shared_memory has given. */
void shared_memory_drop_trusted(void);

/* Whether it has exited, or does within the time; -1 waits for ever. */
bool process_ended(int pidfd, int timeout_ms);
/* With the pid, this names one process for good. */
int process_start_time(pid_t pid, uint64_t *ticks);
/* What a shell makes of a wait status: the code, or 128 plus the signal. */
int process_exit_code(int status);

/* Blocks every signal and returns a signalfd for them. */
int signals_capture(void);
int signals_next(int signalfd); /* the signal's number, or 0 */
/* Leaves none blocked or ignored, as a new program expects. */
void signals_reset(void);
