/* One connection from the workload, from its first byte to its last. */
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "workers/proxy/dial.h"
#include "workers/proxy/hello.h"
#include "workers/proxy/relay.h"
#include "workers/proxy/server.h"

enum {
    HEAD_MS = 60 * 1000, /* for a whole request head, and again for a ClientHello */
    LINGER_MS = 2 * 1000,
};

#define BAD_REQUEST "400 Bad Request"
#define FORBIDDEN "403 Forbidden"
#define BAD_GATEWAY "502 Bad Gateway"
#define UNAVAILABLE "503 Service Unavailable"

/* What becomes of the connection after a request. */
enum sequel {
    KEEP,
    CLOSE,
    RESET, /* so that the client cannot take a part for the whole */
};

struct client {
    int socket;
    struct buffer input;
    struct http_request request;
    struct entry entry;
};

static allowlist allowed;

static int say(const struct client *client, const void *data, size_t size)
{
    if (send(client->socket, data, size, MSG_NOSIGNAL) != (ssize_t)size)
        return fail("the client went away");
    return 0;
}

/* Logs the recorded failure and answers with it. */
static enum sequel refuse(struct client *client, const char *status, bool unlisted)
{
    const struct destination *to = &client->request.destination;
    AUTO_BUFFER struct buffer sentence = {0};
    AUTO_BUFFER struct buffer answer = {0};
    buffer_add_text(&sentence, "agentsbx: ");
    if (client->request.head_read)
        buffer_format(&sentence, "cannot reach %s:%d: ", to->host, to->port);
    buffer_add_text(&sentence, error_text());
    meter_close(&client->entry, error_text(), unlisted);

    /* Of a refused tunnel, clients show only the status line. */
    buffer_format(&answer,
                  "HTTP/1.1 %s (%s)\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                  "Connection: close\r\n\r\n",
                  status, sentence.data, sentence.size + 1);
    if (!client->request.is_head)
        buffer_format(&answer, "%s\n", sentence.data);
    say(client, answer.data, answer.size);
    return CLOSE;
}

/* Returns 0 if the client left, or fell silent, between requests. */
static int read_head(struct client *client)
{
    struct buffer *input = &client->input;
    uint64_t due_ms = clock_monotonic_ms() + HEAD_MS;
    for (bool begun = false; !client->request.head_read; begun = true) {
        ssize_t size = input->size ? 1 : receive_by(client->socket, input, due_ms);
        if (size <= 0)
            return begun ? fail("the request is incomplete") : 0;
        ssize_t used = request_read(&client->request, input->data, input->size);
        if (used < 0)
            return -1;
        buffer_drop_front(input, (size_t)used);
    }
    return 1;
}

/* One address may serve many names, and the server goes by the one in the ClientHello. */
static int check_server_name(struct client *client)
{
    __attribute__((cleanup(hello_free))) struct hello hello = {0};
    struct destination named = {0};
    struct buffer *input = &client->input;
    uint64_t due_ms = clock_monotonic_ms() + HEAD_MS;
    int result;
    while (!(result = hello_read(&hello, input->data, input->size, &named)))
        if (receive_by(client->socket, input, due_ms) <= 0)
            return fail("the tunnel carried no whole TLS ClientHello");
    if (result > 0 && !text_equal(named.host, client->request.destination.host))
        return fail("its TLS server name is another host, %s", named.host);
    return result;
}

/* A connection that merely broke was still allowed. */
static enum sequel cut(struct client *client)
{
    meter_close(&client->entry, meter_check_caps() < 0 ? error_text() : NULL, false);
    return RESET;
}

static enum sequel tunnel(struct client *client, struct connection_relay *relay)
{
    static const char established[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    static const char access_denied_alert[] = {21, 3, 3, 0, 2, 2, 49};
    if (say(client, established, strlen(established)) < 0)
        return cut(client);
    if (!client->request.destination.is_address && check_server_name(client) < 0) {
        meter_close(&client->entry, error_text(), false);
        say(client, access_denied_alert, sizeof access_denied_alert);
        return CLOSE;
    }
    return relay_run(relay) < 0 ? cut(client) : CLOSE;
}

static enum sequel forward(struct client *client, struct connection_relay *relay)
{
    struct http_request *request = &client->request;
    struct response response;
    response_begin(&response, request);
    relay->request = request;
    relay->response = &response;
    if (relay_run(relay) == 0)
        return request->complete && request->keep_alive && response.keep_alive ? KEEP : CLOSE;
    cut(client);
    if (client->entry.event.received)
        return RESET;
    return refuse(client, meter_check_caps() < 0 ? FORBIDDEN : BAD_GATEWAY, false);
}

/* Each request is checked, dialled and logged on its own. */
static enum sequel serve_request(struct client *client)
{
    const struct http_request *request = &client->request;
    int head = read_head(client);
    if (head == 0)
        return CLOSE;
    meter_open(&client->entry, request->head_read ? &request->destination : NULL);
    if (head < 0)
        return refuse(client, BAD_REQUEST, false);

    enum dial_failure failure;
    AUTO_CLOSE int server = dial(allowed, &request->destination, &client->entry, &failure);
    if (server < 0)
        return refuse(client, failure == DIAL_UNREACHABLE ? BAD_GATEWAY : FORBIDDEN,
                      failure == DIAL_UNLISTED);
    struct connection_relay relay = {client->socket, server, &client->entry,
                                     .input = &client->input};
    enum sequel sequel = request->is_tunnel ? tunnel(client, &relay) : forward(client, &relay);
    meter_close(&client->entry, NULL, false);
    return sequel;
}

/* Closing with input unread would reset the connection, and the answer could be lost. */
static void linger(struct client *client)
{
    uint64_t due_ms = clock_monotonic_ms() + LINGER_MS;
    shutdown(client->socket, SHUT_WR);
    do
        buffer_resize(&client->input, 0);
    while (receive_by(client->socket, &client->input, due_ms) > 0);
}

static void serve(int socket)
{
    struct client client = {.socket = socket};
    enum sequel sequel;
    do {
        AUTO_BUFFER struct buffer forwarded = {0};
        request_begin(&client.request, &forwarded);
        sequel = serve_request(&client);
        request_free(&client.request);
    } while (sequel == KEEP);

    if (sequel == RESET)
        reset_on_close(socket);
    else
        linger(&client);
    buffer_free(&client.input);
}

static void turn_away(int socket)
{
    struct client client = {.socket = socket};
    meter_open(&client.entry, NULL);
    refuse(&client, UNAVAILABLE, false);
}

struct service client_service(allowlist rules)
{
    allowed = rules;
    return (struct service){serve, turn_away, 0};
}
