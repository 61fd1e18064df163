/* Time that only moves forward. */
#pragma once

#include <stdint.h>

uint64_t clock_monotonic_ms(void);
