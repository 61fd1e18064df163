#include "workers/proxy/server.h"

#include <malloc.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/thread.h"
#include "workers/proxy/meter.h"
#include "workers/proxy/pace.h"
#include "workers/proxy/relay.h"

enum {
    SOCKET_BUFFER_SIZE = 256 << 10,
    ACCEPT_RETRY_MS = 100,
    FAREWELL_POLL_MS = 2,
    /* The channel, both kinds of inbound port, and room for those that are being closed. */
    MAX_WAITS = 1 + 3 * INBOUND_MAX_PORTS,
};

static struct service service;
static atomic_int client_count;
static struct pollfd waits[MAX_WAITS]; /* the channel, then the listeners */
static nfds_t wait_count;

static int listen_at(int fd, const void *address, socklen_t address_size)
{
    /* Clients inherit these. Fixed buffers bound the kernel memory that a workload can fill. */
    int on = 1, size = SOCKET_BUFFER_SIZE;
    struct timeval idle = {.tv_sec = (time_t)RELAY_IDLE_MINUTES * 60};
    if (fcntl(fd, F_SETFL, O_NONBLOCK) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof size) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &idle, sizeof idle) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0 ||
        bind(fd, (const struct sockaddr *)address, address_size) < 0)
        return -1;
    return listen(fd, SERVER_MAX_CLIENTS);
}

int server_listen(const struct sockaddr_in *address)
{
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || listen_at(fd, address, sizeof *address) < 0)
        return fail_errno("listen on the sandbox's loopback");
    return take_fd(&fd);
}

int server_listen_on_port(int socket, uint16_t port)
{
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    int off = 0;
    int result = setsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off) == 0
                     ? listen_at(socket, &ipv6, sizeof ipv6)
                     : listen_at(socket, &ipv4, sizeof ipv4);
    return result < 0 ? fail_errno("listen on the engine's network") : 0;
}

int server_client_count(void)
{
    return client_count;
}

static void *run_client(void *socket)
{
    service.serve((int)(intptr_t)socket);
    client_count--;
    close((int)(intptr_t)socket);
    return NULL;
}

static int start_thread(int socket)
{
    if (client_count >= SERVER_MAX_CLIENTS)
        return fail("this sandbox already has %d connections open", SERVER_MAX_CLIENTS);
    client_count++;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    if (thread_start(run_client, (void *)(intptr_t)socket) == 0)
        return 0;
    client_count--;
    return fail_errno("the proxy cannot take another connection");
}

static void start_client(int socket)
{
    if (start_thread(socket) == 0)
        return;
    if (service.turn_away)
        service.turn_away(socket);
    close(socket);
}

static void add_wait(int fd)
{
    if (fd >= 0 && wait_count < MAX_WAITS)
        waits[wait_count++] = (struct pollfd){fd, POLLIN, 0};
    else
        close_fd(&fd);
}

static void accept_client(struct pollfd *listener)
{
    if (listener->revents & POLLHUP) { /* the monitor has closed the port */
        close_fd(&listener->fd);
        *listener = waits[--wait_count];
        return;
    }
    pace();
    int socket = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
    if (socket >= 0)
        start_client(socket);
    else if (errno != EAGAIN)
        poll(waits, 1, ACCEPT_RETRY_MS); /* out of descriptors or memory */
}

static int take_order(int channel)
{
    struct message order;
    uint64_t millicpus;
    if (channel_receive(channel, &order) < 0)
        return -1;
    if (order.type == PROXY_LISTENER)
        add_wait(take_fd(&order.fds[0]));
    else if (order.type == PROXY_CLIENT && order.fds[0] >= 0)
        start_client(take_fd(&order.fds[0]));
    else if (order.type == PROXY_CPUS && message_body(&order, &millicpus, sizeof millicpus) == 0)
        pace_set_limit(millicpus);
    message_close_fds(&order);
    return 0;
}

void server_run(int listener, int channel, struct service chosen)
{
    mallopt(M_ARENA_MAX, 1); /* with more, malloc reads /sys to count the processors */
    service = chosen;
    add_wait(channel);
    add_wait(listener);

    while (TEMP_FAILURE_RETRY(poll(waits, wait_count, -1)) > 0) {
        if (waits[0].revents && take_order(channel) < 0)
            break;
        for (nfds_t i = wait_count - 1; i > 0; i--)
            if (waits[i].revents)
                accept_client(&waits[i]);
    }
    /* A server may answer and exit at once, and its answer must still arrive whole. */
    uint64_t due_ms = clock_monotonic_ms() + (uint64_t)service.farewell_ms;
    while (client_count && clock_monotonic_ms() < due_ms)
        poll(NULL, 0, FAREWELL_POLL_MS);
    meter_end();
}
