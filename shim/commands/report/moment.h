/* Points in time as people type them. */
#pragma once

#include "base/calendar.h"

/* "90m" or "7d" ago, "2027-01-02", or that with a time. UTC, unless it ends in an offset. */
int parse_moment(const char *text, struct timestamp *out);
/* A date or timestamp only, as microseconds since 1970. Records no failure. */
int parse_timestamp(const char *text, uint64_t *microseconds);
