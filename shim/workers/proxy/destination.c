#include "workers/proxy/destination.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

enum {
    LABEL_MAX = 63
};

struct in6_addr address_from_ipv4(const void *four_bytes)
{
    struct in6_addr address = {.s6_addr = {[10] = 0xff, 0xff}};
    memcpy(&address.s6_addr[12], four_bytes, 4);
    return address;
}

struct in6_addr address_of_socket(const struct sockaddr *address)
{
    const void *whole = address;
    if (address->sa_family == AF_INET)
        return address_from_ipv4(&((const struct sockaddr_in *)whole)->sin_addr);
    return ((const struct sockaddr_in6 *)whole)->sin6_addr;
}

struct address_text address_format(const struct in6_addr *address)
{
    struct address_text out;
    if (IN6_IS_ADDR_V4MAPPED(address))
        inet_ntop(AF_INET, &address->s6_addr[12], out.text, sizeof out.text);
    else
        inet_ntop(AF_INET6, address, out.text, sizeof out.text);
    return out;
}

static bool read_address(const char *text, size_t size, struct in6_addr *out)
{
    struct in_addr ipv4;
    if (inet_pton(AF_INET, text, &ipv4) == 1) {
        *out = address_from_ipv4(&ipv4);
        return true;
    }
    char inner[INET6_ADDRSTRLEN] = "";
    if (size < 2 || size - 2 >= sizeof inner || text[0] != '[' || text[size - 1] != ']')
        return false;
    memcpy(inner, text + 1, size - 2);
    return inet_pton(AF_INET6, inner, out) == 1;
}

static int check_name(const char *name)
{
    const char *label = name;
    for (;;) {
        size_t size = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");
        if (label[size] && label[size] != '.')
            return fail("a host name has only ASCII letters, digits, '-', '_' and dots");
        if (!size || size > LABEL_MAX)
            return fail("each part of a host name has 1 to %d characters", LABEL_MAX);
        if (!label[size])
            break;
        label += size + 1;
    }
    /* A resolver would take 127.1 or 0x7f000001 for an address. */
    struct in_addr ignored;
    if (!label[strspn(label, "0123456789")] || inet_aton(name, &ignored))
        return fail("an IPv4 address is four decimal numbers with no leading zeros");
    return 0;
}

int destination_set_host(struct destination *destination, const char *text, size_t size)
{
    struct destination read = {.port = destination->port};
    if (size && text[size - 1] == '.')
        size--;
    if (size > HOST_MAX || memchr(text, '\0', size))
        return fail("a host name has at most %d characters, and no NUL", HOST_MAX);
    for (size_t i = 0; i < size; i++)
        read.host[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);

    read.is_address = read_address(read.host, size, &read.address);
    if (read.is_address)
        snprintf(read.host, sizeof read.host, IN6_IS_ADDR_V4MAPPED(&read.address) ? "%s" : "[%s]",
                 address_format(&read.address).text);
    else if (check_name(read.host) < 0)
        return -1;
    *destination = read;
    return 0;
}

int port_parse(const char *text, uint16_t *port)
{
    uint64_t number;
    if (!text_to_number(text, &number) || !number || number > UINT16_MAX)
        return fail("a port is a number from 1 to 65535");
    *port = (uint16_t)number;
    return 0;
}

int destination_parse(const char *text, struct destination *out)
{
    const char *colon = strrchr(text, ':');
    if (!colon)
        return fail("the port is missing");
    if (port_parse(colon + 1, &out->port) < 0)
        return -1;
    return destination_set_host(out, text, (size_t)(colon - text));
}
