#include "workers/proxy/pace.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "lib/cgroup/budget.h"
#include "lib/cgroup/pacing.h"

enum {
    STEP_MS = 10
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* a resting thread holds up the others */
static struct budget budget;
static int sandbox_counter = -1;
static _Atomic uint64_t limit, resolver_ns, due_ns;

uint64_t pace_own_ns(void)
{
    return clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
}

static struct cpu_times read_times(void)
{
    return (struct cpu_times){clock_read_ns(CLOCK_MONOTONIC), cgroup_cpu_read_ns(sandbox_counter),
                              pace_own_ns() + resolver_ns};
}

void pace_begin(const struct egress_setup *setup)
{
    sandbox_counter = setup->cpu_counter;
    limit = setup->millicpus;
    budget = (struct budget){.sharers = setup->proxy_count, .last = read_times()};
}

void pace_set_limit(uint64_t millicpus)
{
    limit = millicpus;
}

void pace_note_resolver(uint64_t total_ns)
{
    for (uint64_t known = resolver_ns; known < total_ns;) /* answers overtake each other */
        if (atomic_compare_exchange_weak(&resolver_ns, &known, total_ns))
            break;
}

void pace(void)
{
    if (sandbox_counter < 0 || clock_read_ns(CLOCK_MONOTONIC) < due_ns)
        return;
    pthread_mutex_lock(&lock);
    while (clock_read_ns(CLOCK_MONOTONIC) >= due_ns) {
        budget.millicpus = limit;
        struct cpu_times now = read_times();
        pacing_note_proxy(now.own_ns - budget.last.own_ns);
        if (budget_settle(&budget, now) >= 0)
            due_ns = budget.last.wall_ns + STEP_MS * 1000000ULL;
        else
            poll(NULL, 0, STEP_MS);
    }
    pthread_mutex_unlock(&lock);
}

uint64_t budget_dial_wait_ms(uint64_t *booked_until_ms, uint64_t now_ms)
{
    const uint64_t each_ms = 1000 / BUDGET_DIALS_PER_SECOND;
    const uint64_t free_until_ms = now_ms + BUDGET_FREE_DIALS * each_ms;
    *booked_until_ms = (*booked_until_ms > now_ms ? *booked_until_ms : now_ms) + each_ms;
    return *booked_until_ms > free_until_ms ? *booked_until_ms - free_until_ms : 0;
}

void pace_dial(void)
{
    static uint64_t booked_until_ms;
    pthread_mutex_lock(&lock);
    uint64_t wait_ms = budget_dial_wait_ms(&booked_until_ms, clock_monotonic_ms());
    pthread_mutex_unlock(&lock);
    if (wait_ms)
        poll(NULL, 0, (int)wait_ms);
}
