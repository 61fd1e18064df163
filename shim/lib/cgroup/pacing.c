#include "lib/cgroup/pacing.h"

#include <poll.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "base/process.h"
#include "lib/cgroup/budget.h"

enum {
    WORK_BETWEEN_RESTS_NS = 2 * 1000 * 1000,
    STEP_MS = 10,
    LONGEST_REST_MS = 250, /* so that `kill` is still answered soon */
};

/* In memory that the processes share. It holds only numbers, so no proxy can do harm through it. */
static struct {
    _Atomic uint64_t own_ns, proxies_ns, millicpus, next_turn_ms;
    _Atomic bool overdrawn;
    struct budget budget; /* for the process whose turn it is */
} * shared;
static int counter = -1;

int pacing_begin(uint64_t millicpus)
{
    shared_memory_free(shared, sizeof *shared);
    if (!(shared = shared_memory_for_workers(sizeof *shared)))
        return -1;
    shared->millicpus = millicpus;
    return 0;
}

void pacing_use_counter(int cpu_counter)
{
    counter = cpu_counter;
}

void pacing_set_limit(uint64_t millicpus)
{
    shared->millicpus = millicpus;
}

void pacing_note_proxy(uint64_t used_ns)
{
    if (shared)
        shared->proxies_ns += used_ns;
}

/* The processes take turns by the clock and not by a lock, which one that is killed would keep. */
static bool is_overdrawn(uint64_t now_ms)
{
    uint64_t turn = shared->next_turn_ms;
    if (now_ms < turn ||
        !atomic_compare_exchange_strong(&shared->next_turn_ms, &turn, now_ms + STEP_MS / 2))
        return shared->overdrawn;
    uint64_t sandbox_ns = cgroup_cpu_read_ns(counter);
    struct cpu_times now = {clock_read_ns(CLOCK_MONOTONIC), sandbox_ns + shared->proxies_ns,
                            shared->own_ns};
    struct budget budget = shared->budget;
    budget.millicpus = shared->millicpus;
    budget.sharers = 1;
    shared->overdrawn = budget_settle(&budget, now) < 0;
    shared->budget = budget;
    return shared->overdrawn;
}

void pacing_rest(uint64_t due_ms)
{
    static uint64_t booked_ns;
    uint64_t used_ns = shared ? clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) : 0;
    booked_ns = used_ns < booked_ns ? 0 : booked_ns; /* a fork's clock starts anew */
    if (used_ns - booked_ns < WORK_BETWEEN_RESTS_NS)
        return;
    shared->own_ns += used_ns - booked_ns;
    booked_ns = used_ns;

    uint64_t now = clock_monotonic_ms();
    uint64_t until = due_ms && due_ms < now + LONGEST_REST_MS ? due_ms : now + LONGEST_REST_MS;
    for (; now + STEP_MS <= until && is_overdrawn(now); now = clock_monotonic_ms())
        poll(NULL, 0, STEP_MS);
}
