/* The rules of network.allow, and what they let through. Nothing here touches the network. */
#pragma once

#include "base/text.h"
#include "workers/proxy/destination.h"

struct allow_rule {
    struct destination destination;
    bool subdomains; /* *.name */
    unsigned bits;   /* of an address, out of 128 */
};
typedef LIST(struct allow_rule) allowlist;

int allow_rule_parse(const char *text, struct allow_rule *out);
int allowlist_parse(strings rules, allowlist *out);

/* Whether a rule covers the name or address that a client asked for. */
bool allowlist_covers(allowlist rules, const struct destination *destination);
/* Whether a rule covers this address, or any address at all, on the port. */
bool allowlist_has_address(allowlist rules, const struct in6_addr *address, uint16_t port);
bool allowlist_has_addresses(allowlist rules, uint16_t port);
/* Whether a covered name may lead to this address: it is public, or a rule covers it too. */
bool allowlist_may_dial(allowlist rules, const struct in6_addr *address, uint16_t port);

/* "private", "loopback", "link-local", "metadata" or "reserved"; NULL for a public address. */
const char *address_kind(const struct in6_addr *address);
