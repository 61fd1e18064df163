/* Carries one stream between two descriptors, and reads no more than the sink will take. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/loop.h"

struct relay {
    struct watch source, sink;
    struct buffer pending; /* for the sink */
    int reader; /* non-blocking, for a source that others share and that is only polled; or 0 */
    bool source_is_socket;
    bool sink_blocks;     /* it could not be had non-blocking */
    bool source_is_empty; /* the last read found nothing */
    bool outlives_sink;   /* once the sink is gone, discard instead of breaking the source */
    bool closes_sink;     /* at the end of the source */
    int sink_error;       /* the errno that lost the sink, or 0 */
    uint64_t read_bytes, written_bytes;

    /* Appends to `pending` what is to go on. `size` is 0, once, at the end of the source. */
    void (*take)(void *owner, struct relay *relay, const char *data, size_t size);
    void *owner;
};

/* Takes both descriptors, either of which may be -1. */
void relay_start(struct relay *relay, struct loop *loop, int source, int sink);
/* For a source that has other readers: one of them may take what the poll promised. */
void relay_share_source(struct relay *relay);
/* Reads once, unless something is pending, and flushes. */
void relay_pump(struct relay *relay);
/* Writes what is pending, as far as it goes without waiting. */
void relay_flush(struct relay *relay);
void relay_end_source(struct relay *relay);
void relay_close(struct relay *relay);

/*
 * Replaces a descriptor that others share with a non-blocking one of our own, as O_NONBLOCK on the
 * shared one would break them. Returns whether it still blocks.
 */
bool relay_adopt(int *fd, int access);
