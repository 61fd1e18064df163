/* Time that only moves forward. */
#pragma once

#include <stdint.h>
#include <time.h>

uint64_t clock_read_ns(clockid_t clock);
uint64_t clock_monotonic_ms(void);
