#include "egress/dial.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/fd.h"

enum {
    MAX_ADDRESSES = 8,
    CONNECT_SECONDS = 10, /* for each */
};

struct addresses {
    struct in6_addr items[MAX_ADDRESSES];
    size_t count;
};

static struct in6_addr address_of(const struct addrinfo *answer)
{
    const void *address = answer->ai_addr;
    if (answer->ai_family == AF_INET)
        return address_from_ipv4(&((const struct sockaddr_in *)address)->sin_addr);
    return ((const struct sockaddr_in6 *)address)->sin6_addr;
}

static int resolve(allowlist rules, const struct destination *destination, struct addresses *out,
                   enum dial_failure *failure)
{
    /* Under a *.domain rule, the names themselves can carry data out. */
    if (meter_charge(NULL, SENT, strlen(destination->host)) < 0)
        return -1;
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM}, *answers;
    int error = getaddrinfo(destination->host, NULL, &wanted, &answers);
    if (error) {
        *failure = DIAL_UNREACHABLE;
        return fail("its name could not be resolved (%s)", gai_strerror(error));
    }
    struct in6_addr first = address_of(answers);
    for (const struct addrinfo *at = answers; at && out->count < MAX_ADDRESSES; at = at->ai_next) {
        struct in6_addr address = address_of(at);
        if (allowlist_may_dial(rules, &address, destination->port))
            out->items[out->count++] = address;
    }
    freeaddrinfo(answers);
    if (!out->count)
        return fail("it resolves to the %s address %s, which is not in the policy's network.allow",
                    address_kind(&first), address_format(&first).text);
    return 0;
}

static int connect_to(const struct in6_addr *address, uint16_t port)
{
    struct sockaddr_in6 ipv6 = {AF_INET6, htons(port), .sin6_addr = *address};
    struct sockaddr_in ipv4 = {AF_INET, htons(port), .sin_addr = {address->s6_addr32[3]}};
    bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(address);
    struct timeval patience = {.tv_sec = CONNECT_SECONDS};
    int on = 1;
    AUTO_CLOSE int fd = socket(is_ipv4 ? AF_INET : AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) == 0 &&
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
        (is_ipv4 ? connect(fd, (struct sockaddr *)&ipv4, sizeof ipv4)
                 : connect(fd, (struct sockaddr *)&ipv6, sizeof ipv6)) == 0)
        return take_fd(&fd);
    if (errno == EINPROGRESS)
        errno = ETIMEDOUT;
    return fail_errno("connect to %s", address_format(address).text);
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

    struct addresses addresses = {0};
    if (destination->is_address) {
        addresses.items[addresses.count++] = destination->address;
    } else {
        meter_announce(entry, NULL);
        if (resolve(rules, destination, &addresses, failure) < 0)
            return -1;
    }

    *failure = DIAL_UNREACHABLE;
    int fd = -1;
    for (size_t i = 0; i < addresses.count && fd < 0; i++) {
        meter_announce(entry, &addresses.items[i]);
        fd = connect_to(&addresses.items[i], destination->port);
    }
    return fd;
}
