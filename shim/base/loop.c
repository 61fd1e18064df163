#include "base/loop.h"

#include <limits.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/error.h"

void loop_add(struct loop *loop, struct watch *watch)
{
    if (loop->count == LOOP_MAX_WATCHES)
        abort();
    loop->watches[loop->count++] = watch;
}

static int time_until(uint64_t due_ms)
{
    if (due_ms == UINT64_MAX)
        return -1;
    uint64_t now = clock_monotonic_ms();
    uint64_t left = due_ms > now ? due_ms - now : 0;
    /* The kernel lets a poll run late by a thousandth of its length, so stop short and go again. */
    left -= left / 100;
    return left > INT_MAX ? INT_MAX : (int)left;
}

int loop_turn(struct loop *loop)
{
    struct pollfd polled[LOOP_MAX_WATCHES];
    size_t count = loop->count;
    uint64_t soonest = UINT64_MAX;
    for (size_t i = 0; i < count; i++) {
        const struct watch *watch = loop->watches[i];
        polled[i] = (struct pollfd){watch->events ? watch->fd : -1, watch->events, 0};
        if (watch->due_ms && watch->due_ms < soonest)
            soonest = watch->due_ms;
    }
    if (poll(polled, count, time_until(soonest)) < 0 && errno != EINTR)
        return fail_errno("wait for events");

    uint64_t now = clock_monotonic_ms();
    for (size_t i = 0; i < count; i++) {
        struct watch *watch = loop->watches[i];
        /* An earlier call in this turn may have closed or silenced it. */
        if (polled[i].revents && watch->events && watch->fd == polled[i].fd)
            watch->ready(watch->owner, polled[i].revents);
        if (watch->due_ms && watch->due_ms <= now) {
            watch->due_ms = 0;
            watch->ready(watch->owner, 0);
        }
    }
    return 0;
}
