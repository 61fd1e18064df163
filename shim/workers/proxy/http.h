/* HTTP/1 as the proxy reads it. The readers work on plain bytes, in pieces of any size. */
#pragma once

#include <http_parser.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "workers/proxy/destination.h"

enum {
    HTTP_MAX_HEAD = 64 << 10
};

/* Loads libhttp-parser. Call it before the rest. */
int http_load(void);

struct http_request {
    bool head_read, complete;
    /* These are known once the head is read. */
    struct destination destination;
    bool is_tunnel, is_head, keep_alive;

    http_parser parser;
    struct buffer target, name, value, headers;
    bool in_value;
    struct buffer *out;
};

/*
 * `out` receives the request to forward. It is written afresh from the parsed parts, so the server
 * cannot see another host or another end of the body than the proxy did.
 */
void request_begin(struct http_request *request, struct buffer *out);
/* Returns how many bytes belong to this request. */
ssize_t request_read(struct http_request *request, const char *data, size_t size);
void request_free(struct http_request *request);

/* A response passes unchanged. It is read only to find its end. */
struct response {
    bool complete, keep_alive;

    http_parser parser;
    bool to_head;
};

void response_begin(struct response *response, const struct http_request *request);
/* Returns how many bytes belong to this response. A size of 0 is the end of the connection. */
ssize_t response_read(struct response *response, const char *data, size_t size);
