/* What the rest of the runtime needs to know of the proxy without starting it. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "base/digest.h"
#include "workers/proxy/allowlist.h"
#include "workers/proxy/egress.h"

enum {
    PROXY_PORT = 61080 /* above the ephemeral ports, and none that servers favour */
};

#define NOT_PROXIED "localhost,.localhost,127.0.0.1,127.0.0.0/8,0.0.0.0,::1"

static int range_parse(const char *text, struct port_range *out)
{
    const char *dash = strchr(text, '-');
    if (port_parse(arena_copy(text, strcspn(text, "-")), &out->first) < 0 ||
        port_parse(dash ? dash + 1 : text, &out->last) < 0)
        return -1;
    return out->first <= out->last ? 0 : -1;
}

/* Adds to a struct port_set; null empties it. */
static int port_set_read(const struct json *value, void *out)
{
    struct port_set *set = out;
    if (value->type == JSON_NULL) {
        *set = (struct port_set){0};
        return 0;
    }
    if (json_expect(value, JSON_ARRAY) < 0)
        return -1;
    JSON_EACH(item, value) {
        const char *text = item->text;
        if (item->type != JSON_NUMBER && json_read_text(item, &text) < 0)
            return -1;
        if (text_equal(text, "published"))
            set->published = true;
        else if (range_parse(text, LIST_ADD(&set->ranges)) < 0)
            return json_fail(item,
                             "\"%.300s\" is not a port from 1 to 65535, a range such as "
                             "\"8000-8099\", or \"published\"",
                             text);
    }
    return 0;
}

bool port_set_lists(const struct port_set *set, uint16_t port)
{
    EACH(range, set->ranges)
        if (range->first <= port && port <= range->last)
            return true;
    return false;
}

static int read_allow(const struct json *value, void *out)
{
    strings *allow = out;
    if (value->type == JSON_NULL) {
        *allow = (strings){0};
        return 0;
    }
    if (json_expect(value, JSON_ARRAY) < 0)
        return -1;
    JSON_EACH(item, value) {
        const char *text;
        struct allow_rule rule;
        if (json_read_text(item, &text) < 0)
            return -1;
        if (allow_rule_parse(text, &rule) < 0) {
            error_wrap("\"%.300s\"", text);
            return json_fail_within(item);
        }
        strings_add(allow, text);
    }
    return 0;
}

int egress_settings_read(const struct json *value, void *out)
{
    static const struct json_field fields[] = {
        FIELD("allow", read_allow, struct egress_settings, allow),
        FIELD("inbound", port_set_read, struct egress_settings, inbound),
        FIELD("max_sent", json_read_size, struct egress_settings, max_sent),
        FIELD("max_received", json_read_size, struct egress_settings, max_received),
        {0},
    };
    return json_read_strict(value, fields, out);
}

struct sockaddr_in egress_address(const char *id)
{
    struct digest digest = digest_of(id, strlen(id));
    digest.hex[8] = '\0';
    /* 127.1.0.0 to 127.254.255.255, clear of the addresses that programs pick for themselves. */
    uint32_t host = (uint32_t)(strtoul(digest.hex, NULL, 16) % (254 << 16));
    return (struct sockaddr_in){
        .sin_family = AF_INET,
        .sin_port = htons(PROXY_PORT),
        .sin_addr = {htonl(0x7f010000 + host)},
    };
}

strings egress_environment(const char *id, const char *hostname)
{
    char host[INET_ADDRSTRLEN];
    struct sockaddr_in address = egress_address(id);
    inet_ntop(AF_INET, &address.sin_addr, host, sizeof host);

    strings env = {0};
    strings names = STRINGS("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY");
    EACH(name, names)
        strings_add(&env, arena_format("%s=http://%s:%d", *name, host, PROXY_PORT));
    const char *own = hostname ? hostname : "localhost";
    strings_add(&env, arena_format("no_proxy=" NOT_PROXIED ",%s", own));
    strings_add(&env, arena_format("NO_PROXY=" NOT_PROXIED ",%s", own));
    strings_add(&env, "NODE_USE_ENV_PROXY=1");
    /* Java reads none of the above. */
    strings_add(&env, arena_format("JAVA_TOOL_OPTIONS=-Dhttp.proxyHost=%s -Dhttp.proxyPort=%d "
                                   "-Dhttps.proxyHost=%s -Dhttps.proxyPort=%d "
                                   "-Dhttp.nonProxyHosts=%s",
                                   host, PROXY_PORT, host, PROXY_PORT, own));
    return env;
}
