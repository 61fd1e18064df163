/* What a proxy may still use of the host's CPU time and ports. This is only the arithmetic. */
#pragma once

#include <stdint.h>

enum {
    BUDGET_OWN_PERCENT = 5, /* of a core, for all of a sandbox's proxies together */
    BUDGET_FREE_DIALS = 4000,
    BUDGET_DIALS_PER_SECOND = 100,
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
/*
 * Books one more connection out, and returns how long it must wait. Each holds one of the host's
 * ports for a minute after its end, and makes work for the host's name server.
 */
uint64_t budget_dial_wait_ms(uint64_t *booked_until_ms, uint64_t now_ms);
