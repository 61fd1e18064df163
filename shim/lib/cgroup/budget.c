#include "lib/cgroup/budget.h"

enum {
    /* No more is saved up. It is longer than the periods in which the kernel throttles a group. */
    SAVED_NS = 250 * 1000 * 1000,
    MAX_MILLICPUS = 1000 * 1000, /* so that no product below overflows */
};

static int64_t at_most(int64_t value, int64_t most)
{
    return value < most ? value : most;
}

static int64_t since(uint64_t now, uint64_t then)
{
    return now > then ? (int64_t)(now - then) : 0;
}

int64_t budget_settle(struct budget *budget, struct cpu_times now)
{
    const int64_t hour_ns = 3600LL * 1000 * 1000 * 1000;
    int64_t limit = budget->millicpus < MAX_MILLICPUS ? (int64_t)budget->millicpus : MAX_MILLICPUS;
    int64_t sharers = budget->sharers;
    int64_t passed = at_most(since(now.wall_ns, budget->last.wall_ns), hour_ns);

    /* A throttled group runs in bursts, so what it overspends in one step counts in the next. */
    int64_t most_spare = SAVED_NS * limit / 1000;
    budget->spare_ns += passed * limit / 1000 - since(now.sandbox_ns, budget->last.sandbox_ns);
    budget->spare_ns = -at_most(-at_most(budget->spare_ns, most_spare), most_spare);

    budget->own_ns = at_most(budget->own_ns + passed * BUDGET_OWN_PERCENT / 100 / sharers,
                             (int64_t)SAVED_NS * BUDGET_OWN_PERCENT / 100 / sharers);
    budget->own_ns -= since(now.own_ns, budget->last.own_ns);
    if (budget->own_ns < 0 && budget->spare_ns > 0) {
        int64_t borrowed = at_most(-budget->own_ns, budget->spare_ns / sharers);
        budget->own_ns += borrowed;
        budget->spare_ns -= borrowed * sharers; /* the others may have taken as much */
    }
    budget->last = now;
    return budget->own_ns;
}
