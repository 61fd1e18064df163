/* The only way to a server: check the name, resolve it once, check the address, connect to it. */
#pragma once

#include "workers/proxy/allowlist.h"
#include "workers/proxy/meter.h"

enum dial_failure {
    DIAL_UNLISTED,  /* a rule for this destination would lift it */
    DIAL_FORBIDDEN, /* by the policy, in another way */
    DIAL_UNREACHABLE,
};

/* Returns a connected socket, whose address is now in the entry. */
int dial(allowlist rules, const struct destination *destination, struct entry *entry,
         enum dial_failure *failure);
/* Checks nothing. `from` is NULL to leave the choice to the kernel. */
int dial_address(const struct in6_addr *from, const struct in6_addr *to, uint16_t port);
/* Whether this network has a default route. Nothing is sent. */
bool dial_has_way_out(void);
