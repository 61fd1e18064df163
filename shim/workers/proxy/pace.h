/*
 * Keeps a proxy within its sandbox's CPU limit. It is outside the sandbox's cgroup, where it would
 * count as the workload's processes and be frozen and killed with them, so it has to pace itself.
 */
#pragma once

#include "workers/proxy/egress.h"

enum {
    BUDGET_FREE_DIALS = 4000,
    BUDGET_DIALS_PER_SECOND = 100,
};

void pace_begin(const struct egress_setup *setup);
void pace_set_limit(uint64_t millicpus);
/* All the CPU time that the resolver has used, which counts as this proxy's. */
void pace_note_resolver(uint64_t total_ns);
uint64_t pace_own_ns(void);
/* Call it before each piece of work. It rests for as long as the proxy is over its budget. */
void pace(void);
/* The same before each look-up and connection out. */
void pace_dial(void);
/*
 * Its arithmetic: books one more connection, and returns how long that must wait. Each holds one
 * of the host's ports for a minute after its end, and makes work for the host's name server.
 */
uint64_t budget_dial_wait_ms(uint64_t *booked_until_ms, uint64_t now_ms);
