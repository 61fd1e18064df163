/*
 * An exec's parent. The client forks it, and the exec's monitor then tells it what to start. It
 * stays outside the sandbox's PID namespace, so the workload never sees it. An engine is given its
 * pid, and so waits for it and signals it as if it were the exec.
 */
#pragma once

#include "launch/init/workload.h"

/* In the monitor. */
int entry_send(int channel, const struct workload *workload);
/* In a new process whose signals are blocked. */
_Noreturn void entry_main(int channel);
