/* What a workload or a server sends the proxy. The first byte is the size of each read. */
#include <string.h>

#include "fuzz.h"
#include "workers/proxy/allowlist.h"
#include "workers/proxy/hello.h"
#include "workers/proxy/http.h"

static void read_request(struct http_request *request, const char *data, size_t size, size_t piece)
{
    for (size_t at = 0; at < size && !request->complete;) {
        size_t offered = size - at < piece ? size - at : piece;
        ssize_t used = request_read(request, data + at, offered);
        if (used < 0)
            return;
        EXPECT((size_t)used <= offered && (used || request->complete));
        at += (size_t)used;
    }
    EXPECT(request->head_read || !request->complete);
}

static void read_hello(const char *data, size_t size, size_t piece)
{
    struct hello hello = {0};
    struct destination server = {0};
    int result = 0;
    for (size_t sent = 0; result == 0 && sent < size;) {
        sent = size - sent < piece ? size : sent + piece;
        result = hello_read(&hello, data, sent, &server);
    }
    EXPECT(result != 1 || *server.host);
    hello_free(&hello);
}

static void fuzz_one(const char *data, size_t size)
{
    EXPECT(http_load() == 0);
    if (!size--)
        return;
    size_t piece = (size_t)(unsigned char)*data++ + 1;

    AUTO_BUFFER struct buffer forwarded = {0};
    struct http_request request;
    request_begin(&request, &forwarded);
    read_request(&request, data, size, piece);
    /* The host goes into the log and to the resolver. */
    EXPECT(!request.head_read || !strpbrk(request.destination.host, " \r\n/@%"));

    struct response response;
    response_begin(&response, &request);
    EXPECT(response_read(&response, data, size) <= (ssize_t)size);
    request_free(&request);

    read_hello(data, size, piece);
    struct allow_rule rule;
    allow_rule_parse(arena_copy(data, size), &rule);
}
