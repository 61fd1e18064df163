/* One connection that the engine delivered, carried to a server on the workload's loopback. */
#include <netinet/tcp.h>

#include "base/fd.h"
#include "workers/proxy/dial.h"
#include "workers/proxy/relay.h"
#include "workers/proxy/server.h"

enum {
    FAREWELL_MS = 5000,
    KEEPALIVE_SECONDS = 300,
};

#define LOOPBACK(c, d)                                 \
    {                                                  \
        .s6_addr = { [10] = 0xff, 0xff, 127, 0, c, d } \
    }

/*
 * Servers such as PostgreSQL ask no password of 127.0.0.1, so a client from outside must not seem
 * to be that. IPv6 has only one loopback address.
 */
static const struct {
    struct in6_addr from, to;
} routes[] = {
    {LOOPBACK(0, 6), LOOPBACK(0, 1)},
    {LOOPBACK(0, 6), LOOPBACK(1, 1)}, /* the sandbox's hostname */
    {IN6ADDR_LOOPBACK_INIT, IN6ADDR_LOOPBACK_INIT},
};

static int monitor;

static uint16_t own_port(int socket)
{
    union socket_address own = {0};
    socklen_t size = sizeof own;
    getsockname(socket, &own.any, &size);
    return ntohs(own.ipv4.sin_port); /* both families keep it in the same place */
}

static int dial_workload(uint16_t port)
{
    for (size_t i = 0; i < COUNT_OF(routes); i++) {
        AUTO_CLOSE int server = dial_address(&routes[i].from, &routes[i].to, port);
        if (server < 0 && errno == ETIMEDOUT)
            return -1;
        /* With no server there, TCP can connect a socket to itself. */
        if (server >= 0 && !(IN6_IS_ADDR_LOOPBACK(&routes[i].to) && own_port(server) == port))
            return take_fd(&server);
        reset_on_close(server);
    }
    return fail("nothing listens on that port");
}

static void announce(int client, struct entry *entry)
{
    union socket_address peer = {0};
    socklen_t size = sizeof peer;
    bool known = getpeername(client, &peer.any, &size) == 0; /* it may be gone already */
    struct in6_addr address = address_of_socket(&peer.any);
    meter_open(entry, &(struct destination){.port = own_port(client)});
    meter_announce(entry, known ? &address : NULL);
}

static void serve(int client)
{
    /* A WebSocket may be silent for hours, so only a client that has vanished is dropped. */
    int on = 1, seconds = KEEPALIVE_SECONDS;
    setsockopt(client, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    setsockopt(client, IPPROTO_TCP, TCP_KEEPIDLE, &seconds, sizeof seconds);

    struct entry entry;
    AUTO_BUFFER struct buffer input = {0};
    announce(client, &entry);
    AUTO_CLOSE int server = dial_workload(entry.event.port);
    struct connection_relay relay = {client, server, &entry, &input, .sandbox_end = &monitor};
    if (server < 0 || relay_run(&relay) < 0) {
        reset_on_close(client);
        reset_on_close(server);
    }
    meter_close(&entry, server < 0 ? error_text() : NULL, false);
}

static void turn_away(int client)
{
    struct entry entry;
    meter_open(&entry, &(struct destination){.port = own_port(client)});
    meter_close(&entry, error_text(), false);
    reset_on_close(client);
}

struct service inbound_service(int channel)
{
    monitor = channel;
    return (struct service){serve, turn_away, FAREWELL_MS};
}
