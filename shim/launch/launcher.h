/*
 * How a long-lived program runs sandboxes. Every process of a sandbox is a fork of its creator, and
 * so would carry a copy of that program's memory, with other clients' code and results in it. The
 * program therefore starts a launcher before it reads any of those. The launcher forks one process
 * for each job, and never reads the jobs itself.
 */
#pragma once

#include <sys/types.h>

/* Runs in the job's own process, which then exits. SIGTERM asks it to end its sandboxes first. */
typedef void launcher_job(const void *owner, int channel);

struct launcher {
    int channel;
    pid_t pid;
};

/* The caller has one thread. `owner` is what it is now: later changes do not reach the jobs. */
int launcher_start(launcher_job *job, const void *owner, struct launcher *out);
/* Starts a job, and returns a channel to it. That ends when the job does. */
int launcher_submit(const struct launcher *launcher);
/* Asks the jobs that still run to end, and waits for them. They also end if the caller dies. */
void launcher_stop(struct launcher *launcher);
