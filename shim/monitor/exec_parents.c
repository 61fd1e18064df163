/*
 * The parents of execs, which an engine watches in their place. Under runc the kernel has every
 * exec reaped before the container's first process, and Docker relies on it: told of the
 * container's exit first, it forgets the exec and `docker exec` never returns.
 */
#include <poll.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "monitor/run.h"

enum {
    REAPING_MS = 1000, /* a caller that reaps nothing for this long must not keep the sandbox */
    MANY_PARENTS = 256,
};

static struct buffer pidfds;

/* Returns how many are left. A zombie can still be signalled. */
static size_t forget_reaped(void)
{
    int *all = (int *)pidfds.data;
    size_t count = pidfds.size / sizeof *all;
    for (size_t i = count; i-- > 0;)
        if (process_signal(all[i], 0) < 0) {
            close_fd(&all[i]);
            all[i] = all[--count];
        }
    if (pidfds.size)
        buffer_resize(&pidfds, count * sizeof *all);
    return count;
}

void exec_parents_add(int pidfd)
{
    /* Each takes a descriptor, and a shell's soft limit is 1,024. */
    struct rlimit files;
    if (forget_reaped() >= MANY_PARENTS && getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    buffer_add(&pidfds, &pidfd, sizeof pidfd);
}

void exec_parents_await(void)
{
    uint64_t due_ms = 0;
    for (size_t before = SIZE_MAX, left; (left = forget_reaped()); before = left) {
        if (left < before)
            due_ms = clock_monotonic_ms() + REAPING_MS;
        else if (clock_monotonic_ms() >= due_ms)
            return;
        poll(NULL, 0, 1);
    }
}
