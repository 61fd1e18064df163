#include "egress_support.h"

#include <stdbool.h>

#include "lib/cgroup/budget.h"
#include "workers/proxy/pace.h"

enum {
    MS = 1000 * 1000,
    STEP_MS = 10,
    RUN_MS = 100 * 1000,
    PERIOD_MS = 100, /* in which the kernel hands a group its quota */
};

/*
 * The per cent of a core that a proxy with endless work gets, beside a workload that runs on
 * `cores` cores for the first `busy_ms` of each period.
 */
static uint64_t percent_granted(uint64_t millicpus, unsigned proxies, uint64_t cores, int busy_ms)
{
    struct budget budget = {millicpus, .sharers = proxies};
    struct cpu_times now = {0};
    for (int at = 0; at < RUN_MS; at += STEP_MS) {
        bool may_work = budget_settle(&budget, now) >= 0;
        now.wall_ns += (uint64_t)STEP_MS * MS;
        now.own_ns += may_work ? STEP_MS * MS : 0;
        now.sandbox_ns += at % PERIOD_MS < busy_ms ? cores * STEP_MS * MS : 0;
    }
    return (now.own_ns * 100 + now.wall_ns / 2) / now.wall_ns;
}

static void a_proxy_gets_what_the_sandbox_spares(void **state)
{
    (void)state;
    assert_int_equal(percent_granted(2000, 1, 1, PERIOD_MS), 100);
    assert_int_equal(percent_granted(UINT64_MAX, 2, 8, PERIOD_MS), 100);
    assert_int_equal(percent_granted(500, 1, 0, 0), 50 + BUDGET_OWN_PERCENT);
    assert_int_equal(percent_granted(500, 1, 1, 30), 20 + BUDGET_OWN_PERCENT);
}

static void a_sandbox_at_its_limit_spares_nothing(void **state)
{
    (void)state;
    assert_int_equal(percent_granted(2000, 1, 2, PERIOD_MS), BUDGET_OWN_PERCENT);
    /* Throttled, it is idle for most of each period. */
    assert_int_equal(percent_granted(2000, 1, 20, 10), BUDGET_OWN_PERCENT);
}

static void two_proxies_share_one_budget(void **state)
{
    (void)state;
    assert_int_equal(percent_granted(460, 2, 0, 0), (46 + BUDGET_OWN_PERCENT) / 2);
}

static void idle_time_is_not_saved_up(void **state)
{
    (void)state;
    struct budget budget = {1000, .sharers = 1};
    struct cpu_times now = {.wall_ns = UINT64_MAX / 2};
    assert_true(budget_settle(&budget, now) >= 0);
    now.own_ns = 300ULL * MS;
    assert_true(budget_settle(&budget, now) < 0);
}

static void dials_are_free_at_first_and_then_evenly_spaced(void **state)
{
    (void)state;
    uint64_t booked = 0;
    for (uint64_t now = 5; now < 1000000; now += 60000) { /* a minute's rest restores them all */
        for (int i = 0; i < BUDGET_FREE_DIALS; i++)
            assert_int_equal(budget_dial_wait_ms(&booked, now), 0);
        for (int i = 1; i <= 1000; i++)
            assert_int_equal(budget_dial_wait_ms(&booked, now), i * 1000 / BUDGET_DIALS_PER_SECOND);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_proxy_gets_what_the_sandbox_spares),
        cmocka_unit_test(a_sandbox_at_its_limit_spares_nothing),
        cmocka_unit_test(two_proxies_share_one_budget),
        cmocka_unit_test(idle_time_is_not_saved_up),
        cmocka_unit_test(dials_are_free_at_first_and_then_evenly_spaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
