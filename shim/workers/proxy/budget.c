#include "workers/proxy/budget.h"

uint64_t budget_dial_wait_ms(uint64_t *booked_until_ms, uint64_t now_ms)
{
    const uint64_t each_ms = 1000 / BUDGET_DIALS_PER_SECOND;
    const uint64_t free_until_ms = now_ms + BUDGET_FREE_DIALS * each_ms;
    *booked_until_ms = (*booked_until_ms > now_ms ? *booked_until_ms : now_ms) + each_ms;
    return *booked_until_ms > free_until_ms ? *booked_until_ms - free_until_ms : 0;
}
