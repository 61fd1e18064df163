/* An event loop for a handful of descriptors. It sleeps until one is ready or a time is due. */
#pragma once

#include <poll.h>
#include <stddef.h>
#include <stdint.h>

/* Its owner changes `fd`, `events` and `due_ms` freely; the loop reads them afresh each turn. */
struct watch {
    int fd;          /* -1 for a plain timer */
    short events;    /* POLLIN or POLLOUT; 0 leaves the descriptor alone */
    uint64_t due_ms; /* on the monotonic clock; 0 for never. Cleared when it fires. */
    void (*ready)(void *owner, short events); /* `events` is 0 when the time came */
    void *owner;
};

enum {
    LOOP_MAX_WATCHES = 32
};

struct loop {
    struct watch *watches[LOOP_MAX_WATCHES];
    size_t count;
};

void loop_add(struct loop *loop, struct watch *watch);
/* Waits once, then calls every watch that is ready. */
int loop_turn(struct loop *loop);
