/* Sets of TCP ports, as network.inbound lists them. */
#pragma once

#include "base/json_read.h"

struct port_range {
    uint16_t first, last;
};

struct port_set {
    LIST(struct port_range) ranges;
    bool published; /* and whatever the caller asked its engine to publish */
};

/* Adds to a struct port_set; null empties it. */
json_reader port_set_read;
bool port_set_lists(const struct port_set *set, uint16_t port);
