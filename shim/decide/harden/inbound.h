/* Which ports lead into a sandbox. docs/egress.md gives the rules for each engine. */
#pragma once

#include "workers/proxy/egress.h"

/* The caller published it, and nothing will answer there. */
struct dead_port {
    uint16_t port;
    const char *protocol;
    bool unlisted; /* an entry in network.inbound would open it */
};

struct inbound_plan {
    LIST(uint16_t) standing; /* open from the start */
    /* Open while the workload listens. Here `published` is each port that it opens to a network. */
    struct port_set followed;
    LIST(struct dead_port) dead;
};

static inline bool inbound_is_wanted(const struct inbound_plan *plan)
{
    return plan->standing.count || plan->followed.ranges.count || plan->followed.published;
}

struct plan;
/* Call it before the network namespace is sealed, as it goes by the one that was asked for. */
void plan_inbound(struct plan *plan);
