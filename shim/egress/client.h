/* One connection from the workload, from its first byte to its last. */
#pragma once

#include "egress/allowlist.h"

/* Blocks until the client is done. The caller closes the socket. */
void client_serve(int socket, allowlist rules);
/* Answers 503 with the recorded failure, without waiting for a request. */
void client_turn_away(int socket);
