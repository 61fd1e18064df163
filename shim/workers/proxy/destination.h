/* Hosts and ports in the one form that is matched, resolved and logged. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    HOST_MAX = 253,
    IPV4_PREFIX_BITS = 96, /* IPv4 addresses are held as ::ffff:a.b.c.d */
};

struct destination {
    char host[HOST_MAX + 1]; /* a lower-case name with no final dot, a.b.c.d or [IPv6] */
    bool is_address;
    struct in6_addr address;
    uint16_t port;
};

/* Sets all but the port. An IPv6 address is in brackets. */
int destination_set_host(struct destination *destination, const char *text, size_t size);
/* Reads host:port. */
int destination_parse(const char *text, struct destination *out);
int port_parse(const char *text, uint16_t *port);

struct in6_addr address_from_ipv4(const void *four_bytes);
union socket_address {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};
struct in6_addr address_of_socket(const struct sockaddr *address);
struct address_text {
    char text[INET6_ADDRSTRLEN];
};
struct address_text address_format(const struct in6_addr *address);
