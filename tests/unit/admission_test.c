#include "audit_support.h"

#include <glob.h>

#include "base/clock.h"
#include "lib/audit/admission.h"

static struct admission_settings limits;

static void limit(const char *members)
{
    limits = (struct admission_settings){UNLIMITED, UNLIMITED, UNLIMITED, 0};
    assert_int_equal(admission_settings_read(parsed(arena_format("{%s}", members)), &limits), 0);
}

static struct admission enter(const char *session)
{
    struct admission admission;
    if (admission_enter(&limits, settings.dir, session, &admission) < 0)
        fail_msg("%s\n", error_text());
    return admission;
}

/* Returns what was left of the day's time at its start. */
static uint64_t run_for(const char *session, uint64_t seconds)
{
    struct admission admission = enter(session);
    pass_seconds(seconds);
    admission_leave(&admission);
    return admission.remaining_ms;
}

static void assert_refused(const char *session, const char *key)
{
    struct admission admission;
    assert_int_equal(admission_enter(&limits, settings.dir, session, &admission), -1);
    assert_failure_says(key);
    assert_true(admission.fds[0] == -1 && admission.fds[1] == -1);
}

/* All that the kernel does for a process that dies. */
static void crash(struct admission *admission)
{
    close_fd(&admission->fds[0]);
    close_fd(&admission->fds[1]);
}

static void no_limit_touches_nothing(void **state)
{
    (void)state;
    limit("'max_running':null");
    assert_true(run_for("s", 1) == UNLIMITED);
    assert_int_equal(access(settings.dir, F_OK), -1);
}

static void slots_are_freed_by_leaving_and_by_crashing(void **state)
{
    (void)state;
    limit("'max_running':2");
    struct admission first = enter("a");
    struct admission second = enter("b");
    assert_refused("c", "admission.max_running");
    AUTO_CLOSE int copy = dup(first.fds[0]);
    admission_leave(&first);
    first = enter("c");
    assert_refused("d", "admission.max_running");
    crash(&second);
    run_for("d", 0);
    admission_leave(&first);
}

static void a_lowered_limit_counts_those_already_running(void **state)
{
    (void)state;
    struct admission running[5];
    limit("'max_running':1000");
    for (size_t i = 0; i < COUNT_OF(running); i++, wall_clock_us += 397)
        running[i] = enter(NULL);
    limit("'max_running':5");
    assert_refused(NULL, "admission.max_running");
    admission_leave(&running[2]);
    running[2] = enter(NULL);
    assert_refused(NULL, "admission.max_running");
    for (size_t i = 0; i < COUNT_OF(running); i++)
        admission_leave(&running[i]);
}

static void waiters_take_turns(void **state)
{
    (void)state;
    limit("'max_running':1,'starts_per_minute':40,'wait':'100s'");
    const char *turn = arena_format("%s/turn", top);
    pid_t callers[8];
    for (size_t i = 0; i < COUNT_OF(callers); i++) {
        if ((callers[i] = fork()))
            continue;
        for (int n = 0; n < 5; n++) {
            struct admission admission;
            if (admission_enter(&limits, settings.dir, "s", &admission) < 0 ||
                mkdir(turn, 0700) < 0 || usleep(1000) < 0 || rmdir(turn) < 0)
                _exit(1);
            admission_leave(&admission);
        }
        _exit(0);
    }
    for (size_t i = 0; i < COUNT_OF(callers); i++)
        assert_child_succeeds(callers[i]);
    limits.wait_ms = 30;
    uint64_t began = clock_monotonic_ms();
    assert_refused("s", "admission.starts_per_minute");
    assert_true(clock_monotonic_ms() - began >= 30);
}

static void starts_are_counted_over_a_sliding_minute_for_each_session(void **state)
{
    (void)state;
    limit("'starts_per_minute':2");
    strings sessions = STRINGS("../../x", "permission denied\n", "\xff", "");
    EACH(session, sessions) {
        run_for(*session, 40);
        run_for(*session, 19);
        assert_refused(*session, "admission.starts_per_minute");
        pass_seconds(1);
        run_for(*session, 0);
        assert_refused(*session, "admission.starts_per_minute");
    }
    assert_refused(NULL, "admission.starts_per_minute");
}

static void a_refused_start_is_not_counted(void **state)
{
    (void)state;
    limit("'max_running':1,'starts_per_minute':1");
    struct admission other = enter("other");
    assert_refused("s", "admission.max_running");
    admission_leave(&other);
    run_for("s", 0);
    assert_refused("s", "admission.starts_per_minute");
    run_for("third", 0);
}

static void run_time_counts_ended_and_running_sandboxes_until_midnight(void **state)
{
    (void)state;
    limit("'seconds_per_day':100");
    assert_int_equal(run_for("s", 30), 100000);
    struct admission running = enter("s");
    pass_seconds(50);
    assert_int_equal(run_for("s", 10), 20000);
    assert_refused("s", "admission.seconds_per_day");
    assert_int_equal(run_for("other", 0), 100000);
    set_clock("2027-03-02T00:00:05Z");
    admission_leave(&running);
    assert_int_equal(run_for("s", 0), 95000);
}

static void a_crashed_run_pays_for_a_minute_past_its_last_sighting(void **state)
{
    (void)state;
    limit("'seconds_per_day':1000");
    struct admission doomed = enter("s");
    pass_seconds(200);
    run_for("s", 0);
    crash(&doomed);
    pass_seconds(5000);
    assert_int_equal(run_for("s", 0), 740000);
    assert_int_equal(run_for("s", 0), 740000);
}

static size_t count_ledgers(void)
{
    glob_t found;
    assert_int_equal(glob(in_log(".admission/*/*"), 0, NULL, &found), 0);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

static void ledgers_of_earlier_days_are_removed_unless_in_use(void **state)
{
    (void)state;
    limit("'seconds_per_day':100");
    /* Files are stamped by the kernel's clock, so this test follows that one. */
    wall_clock_us = (uint64_t)time(NULL) * 1000000;
    struct admission lasting = enter("lasting");
    for (int i = 0; i < 1500; i++)
        run_for(arena_format("old %d", i), 0);
    assert_int_equal(count_ledgers(), 1501);
    pass_seconds(2 * 86400);
    wall_clock_us += 3600000000 - wall_clock_us % (DAY_MS * 1000ULL);
    for (int i = 0; i < 1500; i++)
        run_for(arena_format("new %d", i), 0);
    assert_true(count_ledgers() < 300);
    assert_refused("lasting", "admission.seconds_per_day");
    admission_leave(&lasting);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(no_limit_touches_nothing),
        TEST(slots_are_freed_by_leaving_and_by_crashing),
        TEST(a_lowered_limit_counts_those_already_running),
        TEST(waiters_take_turns),
        TEST(starts_are_counted_over_a_sliding_minute_for_each_session),
        TEST(a_refused_start_is_not_counted),
        TEST(run_time_counts_ended_and_running_sandboxes_until_midnight),
        TEST(a_crashed_run_pays_for_a_minute_past_its_last_sighting),
        TEST(ledgers_of_earlier_days_are_removed_unless_in_use),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
