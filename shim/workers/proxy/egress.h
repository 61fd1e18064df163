/*
 * The proxies, which are the only ways out of a sealed network namespace and into it. Each is a
 * confined process with one role.
 */
#pragma once

#include <netinet/in.h>

#include "base/json_read.h"

struct port_range {
    uint16_t first, last;
};

/* TCP ports, as network.inbound lists them. */
struct port_set {
    LIST(struct port_range) ranges;
    bool published; /* and whatever the caller asked its engine to publish */
};
bool port_set_lists(const struct port_set *set, uint16_t port);

struct egress_settings {
    strings allow;                   /* host:port, *.domain:port, address:port or range/bits:port */
    uint64_t max_sent, max_received; /* or UNLIMITED */
    struct port_set inbound;
};

/* The policy's "network" section. `allow` is checked and added to; null empties it. */
json_reader egress_settings_read;

/* Where this sandbox's proxy listens. Containers of a Pod share a loopback, so it follows the id.
 */
struct sockaddr_in egress_address(const char *id);
/* NAME=value entries that point common clients at it. `hostname`, if any, is on loopback. */
strings egress_environment(const char *id, const char *hostname);

enum proxy_role {
    ROLE_EGRESS,   /* listens in the sealed network and dials from the outer one */
    ROLE_INBOUND,  /* is given listeners of the outer network, and dials only in the sealed one */
    ROLE_RESOLVER, /* looks names up for the egress proxy, in the host's network */
};

struct egress_setup {
    enum proxy_role role;
    const struct egress_settings *settings;
    const char *id;
    int sealed_network;              /* the workload's namespace */
    int outer_network;               /* the engine's, or -1 for the caller's own */
    const char *resolv_conf, *hosts; /* the text of those files there, or NULL */
    int resolver;                    /* a channel to one, or -1 */
    int cpu_counter;                 /* the sandbox's, or -1 if it has no cgroup and so no limit */
    uint64_t millicpus;
    unsigned proxy_count; /* those that share that limit */
};

enum {
    EGRESS_SLOTS = 1024,
    /* Inbound ports that are open from the start, and again those that follow a server. */
    INBOUND_MAX_PORTS = 128,
};

/* One connection: begun, ended or refused. It comes from the proxy, so it is checked on arrival. */
struct egress_event {
    char host[256];
    char address[48];  /* the one dialled, an inbound client's, or empty */
    char refusal[160]; /* why not; empty if it was allowed */
    uint16_t port;
    uint16_t slot; /* from 1, shared by the events of a connection that has begun; otherwise 0 */
    bool open;     /* another event will tell how it ended */
    bool unlisted; /* refused for want of a rule in network.allow */
    uint64_t sent, received; /* by the workload */
};

/*
 * Forks the proxy, and returns a channel to it once it is confined and listening. The caller has
 * one thread. The proxy ends when the channel closes. After shutdown(channel, SHUT_WR) it first
 * reports the connections that are still open.
 */
int egress_start(const struct egress_setup *setup);
/*
 * Has the inbound proxy serve `port` of the network that the unbound `socket` was made in. A
 * shutdown of the socket closes the port again.
 */
int egress_open_port(int channel, int socket, uint16_t port);
int egress_set_cpus(int channel, uint64_t millicpus);
/* Returns 1 with an event, or 0 if the news is only that bytes flow. Fails when the proxy has
 * ended.
 */
int egress_receive(int channel, struct egress_event *out);
