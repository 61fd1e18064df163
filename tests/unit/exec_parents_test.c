/* A sandbox's end waits for every process that an engine watches in place of an exec. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>
#undef fail

#include "base/clock.h"
#include "base/process.h"
#include "monitor/run.h"

static void add_child(void)
{
    pid_t pid = vfork();
    if (pid == 0)
        _exit(0);
    int pidfd = process_open(pid);
    assert_true(pidfd >= 0);
    exec_parents_add(pidfd);
}

static void the_last_of_many_is_awaited(void **state)
{
    (void)state;
    struct rlimit files;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &files), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){280, files.rlim_max}), 0);
    for (int i = 0; i < 300; i++)
        add_child();
    /* The oldest are reaped first, so the one that is left is the last. */
    for (int i = 0; i < 299; i++)
        assert_true(wait(NULL) > 0);
    uint64_t began = clock_monotonic_ms();
    exec_parents_await();
    assert_true(clock_monotonic_ms() - began >= 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_last_of_many_is_awaited)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
