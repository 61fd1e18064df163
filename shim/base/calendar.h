/* Wall-clock time in UTC. gmtime_r would read the time zone from disk on the start path. */
#pragma once

#include <stdint.h>

struct timestamp {
    char text[32]; /* RFC 3339 in UTC, with microseconds: 2027-01-02T15:04:05.123456Z */
};

enum {
    MINUTE_MS = 60 * 1000,
    DAY_MS = 24 * 60 * MINUTE_MS,
    DATE_SIZE = sizeof "2027-01-02" - 1,
    TIMESTAMP_SIZE = sizeof "2027-01-02T15:04:05.123456Z" - 1,
};

uint64_t calendar_now_us(void);
/* Later times sort later as text. */
struct timestamp calendar_timestamp(uint64_t microseconds);
struct timestamp calendar_now(void);
