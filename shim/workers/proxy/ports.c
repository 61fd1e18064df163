#include "workers/proxy/ports.h"

#include <string.h>

#include "workers/proxy/destination.h"

static int range_parse(const char *text, struct port_range *out)
{
    const char *dash = strchr(text, '-');
    if (port_parse(arena_copy(text, strcspn(text, "-")), &out->first) < 0 ||
        port_parse(dash ? dash + 1 : text, &out->last) < 0)
        return -1;
    return out->first <= out->last ? 0 : -1;
}

int port_set_read(const struct json *value, void *out)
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
