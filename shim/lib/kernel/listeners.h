/* Which TCP sockets listen in a network namespace, from the kernel's socket diagnostics. */
#pragma once

#include <netinet/in.h>

#include "base/arena.h"

struct listener {
    struct in6_addr address; /* IPv4 as ::ffff:a.b.c.d */
    uint16_t port;
    uint64_t cgroup_id; /* of the v2 group that the socket was made in, or 0 */
};
typedef LIST(struct listener) listener_list;

/* A socket made in `network`, which the caller is not left in. */
int socket_in_network(int network, int family, int type, int protocol);

/* Returns the descriptor for listeners_find. */
int listeners_open(int network);
int listeners_find(int diagnostics, listener_list *out);
