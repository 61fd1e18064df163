/*
 * Keeps a proxy within its sandbox's CPU limit. It is outside the sandbox's cgroup, where it would
 * count as the workload's processes and be frozen and killed with them, so it has to pace itself.
 */
#pragma once

#include "workers/proxy/egress.h"

void pace_begin(const struct egress_setup *setup);
void pace_set_limit(uint64_t millicpus);
/* All the CPU time that the resolver has used, which counts as this proxy's. */
void pace_note_resolver(uint64_t total_ns);
uint64_t pace_own_ns(void);
/* Call it before each piece of work. It rests for as long as the proxy is over its budget. */
void pace(void);
/* The same before each look-up and connection out. */
void pace_dial(void);
