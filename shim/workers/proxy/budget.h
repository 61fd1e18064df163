/* What a proxy may still use of the host's ports. This is only the arithmetic. */
#pragma once

#include <stdint.h>

enum {
    BUDGET_FREE_DIALS = 4000,
    BUDGET_DIALS_PER_SECOND = 100,
};

/*
 * Books one more connection out, and returns how long it must wait. Each holds one of the host's
 * ports for a minute after its end, and makes work for the host's name server.
 */
uint64_t budget_dial_wait_ms(uint64_t *booked_until_ms, uint64_t now_ms);
