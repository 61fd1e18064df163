/*
 * Keeps the monitors and the workers of one sandbox within its CPU limit. They are outside its
 * cgroup, so without this a workload could have them work for it at the host's expense.
 */
#pragma once

#include "lib/cgroup/cgroup.h"

/* Call it before any of them is forked. */
int pacing_begin(uint64_t millicpus);
/* In each of them: what cgroup_cpu_open gave for the sandbox. Without it, that counts as idle. */
void pacing_use_counter(int cpu_counter);
void pacing_set_limit(uint64_t millicpus);
/* For a proxy, which keeps to a budget of its own: what it has used is not there to borrow. */
void pacing_note_proxy(uint64_t used_ns);
/* Call it between pieces of work. It rests while they are over their budget, but never for long,
 * nor past `due_ms` unless that is 0. */
void pacing_rest(uint64_t due_ms);
