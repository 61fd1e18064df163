/* The proxy's main thread. Each client gets a thread, so none waits for another's resolver. */
#pragma once

#include "egress/allowlist.h"
#include "egress/egress.h"

enum {
    SERVER_MAX_CLIENTS = EGRESS_SLOTS
};

/* Returns a socket that listens in the caller's network namespace. */
int server_listen(const struct sockaddr_in *address);
/* Serves until the supervisor closes the channel, or shuts it down. */
_Noreturn void server_run(int listener, int channel, allowlist rules);
