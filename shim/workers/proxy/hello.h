/* The server name in a TLS ClientHello (RFC 8446 section 4.1.2, RFC 6066 section 3). */
#pragma once

#include "base/buffer.h"
#include "workers/proxy/destination.h"

enum {
    HELLO_MAX_BYTES = 64 << 10 /* with the headers of its records */
};

/* All zeros is a new one. */
struct hello {
    size_t scanned;
    struct buffer message;
};

/*
 * `data` is all that the client has sent so far. Returns 1 once that names exactly one server,
 * which becomes the host of `server`, and 0 while more is needed.
 */
int hello_read(struct hello *hello, const void *data, size_t size, struct destination *server);
void hello_free(struct hello *hello);
