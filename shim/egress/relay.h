/* Moving bytes between a client and a server, both ways at once. */
#pragma once

#include "base/buffer.h"
#include "egress/http.h"
#include "egress/meter.h"

enum {
    RELAY_IDLE_MINUTES = 15
};

struct relay {
    int client, server;
    struct entry *entry;
    struct buffer *input; /* from the client, and not yet handled */
    /* Both are NULL for a tunnel. The request's head has been read. */
    struct request *request;
    struct response *response;
};

/* Runs until the response is complete, or both ends of a tunnel have closed. */
int relay_run(struct relay *relay);

/* Appends what has arrived, waiting for it until `due_ms`. Returns its size; 0 at the end. */
ssize_t receive_by(int fd, struct buffer *out, uint64_t due_ms);
