/* The CPU time that processes outside a sandbox's cgroup may use for it. This is only the
 * arithmetic. */
#pragma once

#include <stdint.h>

enum {
    /* Of a core. The proxies have this much together, and so do the monitors and the sweeper. */
    BUDGET_OWN_PERCENT = 4
};

/* Totals since any fixed moment. */
struct cpu_times {
    uint64_t wall_ns, sandbox_ns, own_ns;
};

struct budget {
    uint64_t millicpus; /* the sandbox's limit; what it leaves unused may be borrowed */
    unsigned sharers;   /* how many keep such a budget for the same share */
    struct cpu_times last;
    int64_t own_ns, spare_ns;
};

/* Books the time since the last call. Returns what is left; below 0 the caller must rest. */
int64_t budget_settle(struct budget *budget, struct cpu_times now);
