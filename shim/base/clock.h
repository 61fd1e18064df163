/* Time. */
#pragma once

#include <stdint.h>

uint64_t clock_monotonic_ms(void);

struct timestamp {
    char text[32]; /* RFC 3339 in UTC, with microseconds: 2027-01-02T15:04:05.123456Z */
};
struct timestamp clock_timestamp(void);
