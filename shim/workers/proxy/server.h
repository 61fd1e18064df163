/* A proxy's main thread. Each client gets a thread, so none waits for another's resolver. */
#pragma once

#include "workers/proxy/allowlist.h"
#include "workers/proxy/egress.h"

enum {
    SERVER_MAX_CLIENTS = EGRESS_SLOTS
};

/* What a role does with a client. The server closes the socket afterwards. */
struct service {
    void (*serve)(int socket);
    void (*turn_away)(int socket); /* for the recorded failure, without waiting; or NULL */
    int farewell_ms;               /* how long open connections may go on after the sandbox */
};

struct service client_service(allowlist rules);
/* `channel` is the one to the monitor, whose shutdown tells that the workload has ended. */
struct service inbound_service(int channel);

/* Returns a socket that listens in the caller's network namespace. */
int server_listen(const struct sockaddr_in *address);
/* Has a socket listen on every address: an IPv6 one on those of both families. */
int server_listen_on_port(int socket, uint16_t port);
int server_client_count(void);
/*
 * Serves `listener`, if any, and those that arrive on the channel, until the channel is closed or
 * shut down.
 */
_Noreturn void server_run(int listener, int channel, struct service chosen);
