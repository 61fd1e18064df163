/* How much CPU time a proxy may still use: a small share of its own, and what its sandbox spares.
 */
#pragma once

#include <stdint.h>

enum {
    BUDGET_OWN_PERCENT = 5 /* of a core, for all of a sandbox's proxies together */
};

/* Totals since any fixed moment. */
struct cpu_times {
    uint64_t wall_ns, sandbox_ns, proxy_ns;
};

struct budget {
    uint64_t millicpus; /* the sandbox's limit */
    unsigned proxies;   /* how many share it */
    struct cpu_times last;
    int64_t own_ns, spare_ns;
};

/* Books the time since the last call. Returns what is left; below 0 the proxy must rest. */
int64_t budget_settle(struct budget *budget, struct cpu_times now);
