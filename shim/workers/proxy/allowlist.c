#include "workers/proxy/allowlist.h"

#include <string.h>

struct address_range {
    struct in6_addr first;
    unsigned bits;
    const char *kind;
};

#define IPV4(a, b, c, d, bits) \
    {.s6_addr = {[10] = 0xff, 0xff, a, b, c, d}}, IPV4_PREFIX_BITS + (bits)
#define IPV6(bits, ...) {.s6_addr = {__VA_ARGS__}}, bits

/* After IANA's special-purpose address registries. The first match counts. */
static const struct address_range ranges[] = {
    {IPV4(169, 254, 169, 254, 32), "metadata"},
    {IPV4(100, 100, 100, 200, 32), "metadata"}, /* Alibaba */
    {IPV4(168, 63, 129, 16, 32), "metadata"},   /* Azure */
    {IPV4(0, 0, 0, 0, 8), "reserved"},
    {IPV4(10, 0, 0, 0, 8), "private"},
    {IPV4(100, 64, 0, 0, 10), "private"},
    {IPV4(127, 0, 0, 0, 8), "loopback"},
    {IPV4(169, 254, 0, 0, 16), "link-local"},
    {IPV4(172, 16, 0, 0, 12), "private"},
    {IPV4(192, 0, 0, 0, 24), "reserved"},
    {IPV4(192, 0, 2, 0, 24), "reserved"},
    {IPV4(192, 88, 99, 0, 24), "reserved"},
    {IPV4(192, 168, 0, 0, 16), "private"},
    {IPV4(198, 18, 0, 0, 15), "reserved"},
    {IPV4(198, 51, 100, 0, 24), "reserved"},
    {IPV4(203, 0, 113, 0, 24), "reserved"},
    {IPV4(224, 0, 0, 0, 3), "reserved"},
    {IPV4(0, 0, 0, 0, 0), NULL},
    {IPV6(128, [15] = 1), "loopback"},
    {IPV6(32, 0xfd, 0x00, 0x0e, 0xc2), "metadata"}, /* Amazon */
    {IPV6(32, 0xfd, 0x20, 0x00, 0xce), "metadata"}, /* Google */
    {IPV6(7, 0xfc), "private"},
    {IPV6(10, 0xfe, 0x80), "link-local"},
    {IPV6(23, 0x20, 0x01), "reserved"}, /* Teredo among others */
    {IPV6(32, 0x20, 0x01, 0x0d, 0xb8), "reserved"},
    {IPV6(16, 0x20, 0x02), "reserved"}, /* 6to4 */
    {IPV6(20, 0x3f, 0xff), "reserved"},
    {IPV6(3, 0x20), NULL},
};
static const struct address_range unassigned = {IPV6(3, 0), "reserved"};
static const struct address_range nat64 = {IPV6(96, 0x00, 0x64, 0xff, 0x9b), NULL};

static struct in6_addr first_of_range(struct in6_addr address, unsigned bits)
{
    for (unsigned i = bits / 8; i < sizeof address.s6_addr; i++)
        address.s6_addr[i] &= i == bits / 8 ? (uint8_t)(0xff00 >> bits % 8) : 0;
    return address;
}

static bool is_within(const struct in6_addr *address, const struct in6_addr *first, unsigned bits)
{
    struct in6_addr masked = first_of_range(*address, bits);
    return IN6_ARE_ADDR_EQUAL(&masked, first);
}

static const struct address_range *range_of(struct in6_addr address)
{
    /* A translator delivers these to the IPv4 address in their last bytes. */
    if (is_within(&address, &nat64.first, nat64.bits))
        address = address_from_ipv4(&address.s6_addr[12]);
    for (size_t i = 0; i < COUNT_OF(ranges); i++)
        if (is_within(&address, &ranges[i].first, ranges[i].bits))
            return &ranges[i];
    return &unassigned;
}

const char *address_kind(const struct in6_addr *address)
{
    return range_of(*address)->kind;
}

static int read_bits(const char *text, bool written_as_ipv6, struct allow_rule *rule)
{
    unsigned most = written_as_ipv6 ? 128 : 32;
    uint64_t bits;
    if (!rule->destination.is_address)
        return fail("a rule names a host and a port, with no path");
    if (!text_to_number(text, &bits) || bits > most)
        return fail("a range has 0 to %u bits", most);
    rule->bits = 128 - most + (unsigned)bits;
    const struct in6_addr *address = &rule->destination.address;
    struct in6_addr first = first_of_range(*address, rule->bits);
    if (!IN6_ARE_ADDR_EQUAL(address, &first))
        return fail("that range starts at %s", address_format(&first).text);
    return 0;
}

int allow_rule_parse(const char *text, struct allow_rule *out)
{
    const char *domain = text_after(text, "*.");
    struct allow_rule rule = {.subdomains = domain != NULL, .bits = 128};
    char *host = arena_text(domain ? domain : text);
    char *port = strrchr(host, ':');
    if (strstr(host, "://"))
        return fail("write host:port, such as example.com:443, not a URL");
    if (!port || strchr(port, ']'))
        return fail("the port is missing; write host:port, such as example.com:443");
    *port++ = '\0';
    char *bits = strchr(host, '/');
    if (bits)
        *bits++ = '\0';
    if (strchr(host, '*') || (domain && host[0] == '['))
        return fail("'*' stands only at the start, as in *.example.com:443");
    if (strchr(host, ':') && host[0] != '[')
        return fail("an IPv6 address goes in brackets, as in [fd00::1]:443 or [fd00::]/64:443");
    if (port_parse(port, &rule.destination.port) < 0 ||
        destination_set_host(&rule.destination, host, strlen(host)) < 0 ||
        (bits && read_bits(bits, host[0] == '[', &rule) < 0))
        return -1;
    if (rule.subdomains && rule.destination.is_address)
        return fail("a range of addresses is written as in 10.0.0.0/8:443");
    *out = rule;
    return 0;
}

int allowlist_parse(strings rules, allowlist *out)
{
    EACH(text, rules)
        if (allow_rule_parse(*text, LIST_ADD(out)) < 0)
            return fail_within("network.allow: \"%.300s\"", *text);
    return 0;
}

static bool covers_name(const struct allow_rule *rule, const char *name)
{
    const char *listed = rule->destination.host;
    if (!rule->subdomains)
        return text_equal(name, listed);
    size_t size = strlen(name), listed_size = strlen(listed);
    return size > listed_size && name[size - listed_size - 1] == '.' &&
           text_ends_with(name, listed);
}

static bool covers_address(const struct allow_rule *rule, const struct in6_addr *address)
{
    const struct in6_addr *first = &rule->destination.address;
    if (IN6_IS_ADDR_V4MAPPED(address) != IN6_IS_ADDR_V4MAPPED(first) ||
        !is_within(address, first, rule->bits))
        return false;
    /* 0.0.0.0/0 means the Internet: a rule opens a special range only from inside it. */
    const struct address_range *range = range_of(*address);
    return !range->kind || rule->bits >= range->bits;
}

bool allowlist_covers(allowlist rules, const struct destination *destination)
{
    EACH(rule, rules)
        if (rule->destination.port == destination->port &&
            rule->destination.is_address == destination->is_address &&
            (destination->is_address ? covers_address(rule, &destination->address)
                                     : covers_name(rule, destination->host)))
            return true;
    return false;
}

bool allowlist_has_address(allowlist rules, const struct in6_addr *address, uint16_t port)
{
    struct destination literal = {.is_address = true, .address = *address, .port = port};
    return allowlist_covers(rules, &literal);
}

bool allowlist_has_addresses(allowlist rules, uint16_t port)
{
    EACH(rule, rules)
        if (rule->destination.is_address && rule->destination.port == port)
            return true;
    return false;
}

bool allowlist_may_dial(allowlist rules, const struct in6_addr *address, uint16_t port)
{
    return !address_kind(address) || allowlist_has_address(rules, address, port);
}
