#include "workers/proxy/dial.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/fd.h"
#include "workers/proxy/lookup.h"
#include "workers/proxy/pace.h"

enum {
    MAX_ADDRESSES = 8,
    CONNECT_SECONDS = 10, /* for each */
    ROOMY_CONNECTIONS = 64,
    SMALL_BUFFER_SIZE = 64 << 10,
};

/*
 * The engine's answer may be the caller's choice. So it serves only for a name that the host does
 * not know, such as a container's, and only with addresses that the workload could dial by number.
 */
static int resolve(allowlist rules, const struct destination *destination, struct answer *out,
                   enum dial_failure *failure)
{
    /* Under a *.domain rule, the names themselves can carry data out. */
    if (meter_charge(NULL, SENT, strlen(destination->host)) < 0)
        return -1;
    struct answer answer;
    lookup_on_host(destination->host, &answer);
    bool by_engine = answer.error && allowlist_has_addresses(rules, destination->port) &&
                     lookup_in_engine(destination->host, &answer);
    if (answer.error) {
        *failure = DIAL_UNREACHABLE;
        return fail("the host could not resolve its name (%s)", gai_strerror(answer.error));
    }
    for (size_t i = 0; i < answer.count && out->count < MAX_ADDRESSES; i++) {
        const struct in6_addr *address = &answer.addresses[i];
        if (by_engine ? allowlist_has_address(rules, address, destination->port)
                      : allowlist_may_dial(rules, address, destination->port))
            out->addresses[out->count++] = *address;
    }
    const char *kind = address_kind(answer.addresses);
    if (!out->count)
        return fail("%s to the %s address %s, which is not in the policy's network.allow",
                    by_engine ? "only the container's own network resolves it," : "it resolves",
                    kind ? kind : "public", address_format(answer.addresses).text);
    return 0;
}

static socklen_t socket_address(const struct in6_addr *address, uint16_t port,
                                union socket_address *out)
{
    if (IN6_IS_ADDR_V4MAPPED(address)) {
        out->ipv4 = (struct sockaddr_in){AF_INET, htons(port), .sin_addr = {address->s6_addr32[3]}};
        return sizeof out->ipv4;
    }
    out->ipv6 = (struct sockaddr_in6){AF_INET6, htons(port), .sin6_addr = *address};
    return sizeof out->ipv6;
}

static int bind_source(int fd, const struct in6_addr *from)
{
    union socket_address source;
    socklen_t size = socket_address(from, 0, &source);
    int on = 1; /* connect picks the port, and so can use one again sooner */
    if (setsockopt(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on) < 0)
        return -1;
    return bind(fd, &source.any, size);
}

/* The kernel lets buffers grow to megabytes, out of an allowance that the whole host shares. */
static int bound_buffers(int fd)
{
    int size = SMALL_BUFFER_SIZE;
    if (server_client_count() <= ROOMY_CONNECTIONS)
        return 0;
    if (setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &size, sizeof size) < 0)
        return -1;
    return setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
}

int dial_address(const struct in6_addr *from, const struct in6_addr *to, uint16_t port)
{
    union socket_address server;
    socklen_t size = socket_address(to, port, &server);
    struct timeval patience = {.tv_sec = CONNECT_SECONDS};
    int on = 1;
    AUTO_CLOSE int fd = socket(server.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 && bound_buffers(fd) == 0 &&
        (!from || bind_source(fd, from) == 0) && connect(fd, &server.any, size) == 0)
        return take_fd(&fd);
    if (errno == EINPROGRESS)
        errno = ETIMEDOUT;
    return fail_errno("connect to %s", address_format(to).text);
}

bool dial_has_way_out(void)
{
    /* These are reserved for documentation, so no other route covers them. */
    static const struct in6_addr far_away[] = {
        {.s6_addr = {[10] = 0xff, 0xff, 198, 51, 100, 1}},
        {.s6_addr = {0x20, 0x01, 0x0d, 0xb8, 0xff, 0xff, [15] = 1}},
    };
    for (size_t i = 0; i < COUNT_OF(far_away); i++) {
        union socket_address address;
        socklen_t size = socket_address(&far_away[i], 1, &address);
        AUTO_CLOSE int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        if (fd >= 0 && connect(fd, &address.any, size) == 0)
            return true;
    }
    return false;
}

/* `policy suggest` must not offer a rule that opens the host itself or its cloud's credentials. */
static bool is_worth_a_rule(const struct destination *destination)
{
    const char *kind = destination->is_address ? address_kind(&destination->address) : NULL;
    return !kind || text_equal(kind, "private");
}

int dial(allowlist rules, const struct destination *destination, struct entry *entry,
         enum dial_failure *failure)
{
    *failure = DIAL_FORBIDDEN;
    if (!allowlist_covers(rules, destination)) {
        if (is_worth_a_rule(destination))
            *failure = DIAL_UNLISTED;
        return fail("it is not in the policy's network.allow");
    }
    if (meter_check_caps() < 0)
        return -1;
    pace_dial();

    struct answer passed = {0};
    if (destination->is_address) {
        passed.addresses[passed.count++] = destination->address;
    } else {
        meter_announce(entry, NULL);
        if (resolve(rules, destination, &passed, failure) < 0)
            return -1;
    }

    *failure = DIAL_UNREACHABLE;
    int fd = -1;
    for (size_t i = 0; i < passed.count && fd < 0; i++) {
        meter_announce(entry, &passed.addresses[i]);
        fd = dial_address(NULL, &passed.addresses[i], destination->port);
    }
    return fd;
}
