/* Moving bytes between a client and a server, both ways at once. */
#pragma once

#include "base/buffer.h"
#include "workers/proxy/http.h"
#include "workers/proxy/meter.h"

enum {
    RELAY_IDLE_MINUTES = 15
};

struct connection_relay {
    int client, server;
    struct entry *entry;
    struct buffer *input; /* from the client, and not yet handled */
    /* Both are NULL for a tunnel. The request's head has been read. */
    struct http_request *request;
    struct response *response;
    /*
     * For an inbound connection, a socket that is shut down when the workload has ended. Such a
     * connection has no idle limit, and from then on only the rest of the answer is carried.
     */
    const int *sandbox_end;
};

/* Runs until the response is complete, or both ends of a tunnel have closed. */
int relay_run(struct connection_relay *relay);

/* Appends what has arrived, waiting for it until `due_ms`. Returns its size; 0 at the end. */
ssize_t receive_by(int fd, struct buffer *out, uint64_t due_ms);
/* So that the peer cannot take a part for the whole. Does nothing for -1. */
void reset_on_close(int socket);
