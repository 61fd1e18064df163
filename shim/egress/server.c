#include "egress/server.h"

#include <malloc.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/fd.h"
#include "egress/client.h"
#include "egress/meter.h"
#include "egress/relay.h"

enum {
    STACK_SIZE = 256 << 10,
    SOCKET_BUFFER_SIZE = 256 << 10,
    ACCEPT_RETRY_MS = 100,
};

static allowlist allowed;
static atomic_int client_count;

int server_listen(const struct sockaddr_in *address)
{
    /* Clients inherit these. Fixed buffers bound the kernel memory that a workload can fill. */
    int on = 1, size = SOCKET_BUFFER_SIZE;
    struct timeval idle = {.tv_sec = (time_t)RELAY_IDLE_MINUTES * 60};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof size) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &idle, sizeof idle) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0 ||
        bind(fd, (const struct sockaddr *)address, sizeof *address) < 0 ||
        listen(fd, SERVER_MAX_CLIENTS) < 0)
        return fail_errno("listen on the sandbox's loopback");
    return take_fd(&fd);
}

static void *run_client(void *socket)
{
    client_serve((int)(intptr_t)socket, allowed);
    client_count--;
    close((int)(intptr_t)socket);
    return NULL;
}

static int start_client(int socket, const pthread_attr_t *attributes)
{
    if (client_count >= SERVER_MAX_CLIENTS)
        return fail("this sandbox already has %d connections open", SERVER_MAX_CLIENTS);
    pthread_t thread;
    client_count++;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    errno = pthread_create(&thread, attributes, run_client, (void *)(intptr_t)socket);
    if (errno == 0)
        return 0;
    client_count--;
    return fail_errno("the proxy cannot take another connection");
}

void server_run(int listener, int channel, allowlist rules)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    mallopt(M_ARENA_MAX, 1); /* with more, malloc reads /sys to count the processors */
    allowed = rules;

    struct pollfd waits[] = {{channel, POLLIN, 0}, {listener, POLLIN, 0}};
    while (TEMP_FAILURE_RETRY(poll(waits, 2, -1)) > 0 && !waits[0].revents) {
        int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if (socket < 0 && errno != EAGAIN)
            poll(waits, 1, ACCEPT_RETRY_MS); /* out of descriptors or memory */
        if (socket >= 0 && start_client(socket, &attributes) < 0) {
            client_turn_away(socket);
            close(socket);
        }
    }
    meter_end();
}
