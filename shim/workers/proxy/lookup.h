/*
 * From a name to its addresses. The caller writes a container's `hosts` and `resolv.conf`, and can
 * name the containers on its network, so the answer that counts is the host's. A resolver process
 * gives it, from the host's files and network, where the proxy itself has no access.
 */
#pragma once

#include "workers/proxy/server.h"

enum {
    LOOKUP_MAX_ADDRESSES = 64
};

struct answer {
    int error; /* getaddrinfo's; if it is 0, there is an address */
    uint32_t count;
    struct in6_addr addresses[LOOKUP_MAX_ADDRESSES];
    uint64_t resolver_cpu_ns;
};

/* `channel` leads to a resolver, or is -1 if this process has the host's files and network. */
void lookup_begin(int channel);
void lookup_on_host(const char *name, struct answer *out);
/* What the engine's network says. False if the proxy is not in one. */
bool lookup_in_engine(const char *name, struct answer *out);

struct service resolver_service(void);
