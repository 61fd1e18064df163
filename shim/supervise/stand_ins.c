/*
 * The processes that an engine watches in place of execs. Under runc the kernel has every exec
 * reaped before the container's first process, and Docker relies on it: told of the container's
 * exit first, it forgets the exec and `docker exec` never returns.
 */
#include <poll.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "supervise/run.h"

enum {
    STAND_INS_MAX = 256,
    REAPING_MS = 1000, /* a caller that reaps nothing must not keep the sandbox */
};

static int pidfds[STAND_INS_MAX];
static size_t count;

/* A zombie can still be signalled. */
static void forget_reaped(void)
{
    for (size_t i = count; i-- > 0;)
        if (process_signal(pidfds[i], 0) < 0) {
            close_fd(&pidfds[i]);
            pidfds[i] = pidfds[--count];
        }
}

int stand_ins_add(struct message *request)
{
    forget_reaped();
    if (count == STAND_INS_MAX)
        return fail("more than %d execs at once", STAND_INS_MAX);
    pidfds[count++] = take_fd(&request->fds[0]);
    return 0;
}

void stand_ins_await(void)
{
    uint64_t due_ms = clock_monotonic_ms() + REAPING_MS;
    for (forget_reaped(); count && clock_monotonic_ms() < due_ms; forget_reaped())
        poll(NULL, 0, 1);
}
