/* Arithmetic on counts and sizes that must not wrap. */
#pragma once

#include <stdint.h>

static inline uint64_t clamp(uint64_t value, uint64_t least, uint64_t most)
{
    return value < least ? least : value > most ? most : value;
}

/* How far `value` is above `over`, or 0. */
static inline uint64_t excess(uint64_t value, uint64_t over)
{
    return value > over ? value - over : 0;
}
