/*
 * All that the proxy's threads share: which connections are open, what they have carried, and the
 * channel on which each is reported. One lock guards it.
 */
#pragma once

#include <sys/queue.h>

#include "workers/proxy/destination.h"
#include "workers/proxy/egress.h"

enum proxy_message {
    PROXY_UNPRIVILEGED = 1, /* proxy to its helper */
    PROXY_LISTENER,         /* helper or monitor to proxy, with the socket */
    PROXY_READY,            /* proxy to monitor, and after it: */
    PROXY_EVENT,            /* a struct egress_event */
    PROXY_TRAFFIC,          /* an inbound connection is carrying bytes */
    PROXY_CPUS,             /* monitor to proxy: the sandbox's new limit, a uint64_t */
    PROXY_CLIENT,           /* proxy to resolver, with a socket on which a name waits */
};

/* As the client sees it. */
enum direction {
    SENT,
    RECEIVED,
};

/* All zeros is a closed one. */
struct entry {
    struct egress_event event;
    bool open;
    TAILQ_ENTRY(entry) link;
};

void meter_begin(int channel, const struct egress_setup *setup);
/* Reports the open entries and ends the process. */
_Noreturn void meter_end(void);

/* `destination` is NULL when the client named none. */
void meter_open(struct entry *entry, const struct destination *destination);
/* Tells the monitor before anything leaves, so that the log does not depend on the proxy's life.
 * `address` is the one about to be dialled, or NULL for a lookup. */
void meter_announce(struct entry *entry, const struct in6_addr *address);
/* Fails once either of the policy's caps has been reached. */
int meter_check_caps(void);
/*
 * Counts bytes before they are passed on. Fails, and counts none, if they would exceed a cap.
 * `entry` is NULL for bytes that go to no server.
 */
int meter_charge(struct entry *entry, enum direction direction, size_t size);
/* Reports the entry if it is open. `refusal` is NULL if it was allowed. */
void meter_close(struct entry *entry, const char *refusal, bool unlisted);
