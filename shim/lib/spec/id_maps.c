#include "lib/spec/id_maps.h"

id_mappings id_maps_swap(uint32_t a, uint32_t b, uint32_t count)
{
    uint32_t low = a < b ? a : b;
    uint32_t high = a < b ? b : a;
    const struct id_mapping all[] = {
        {0, 0, low},
        {low, high, count},
        {low + count, low + count, low == high ? 0 : high - low - count},
        {high, low, low == high ? 0 : count},
        {high + count, high + count, UINT32_MAX - high - count},
    };
    id_mappings mappings = {0};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].size)
            *LIST_ADD(&mappings) = all[i];
    return mappings;
}

id_mappings id_maps_chain(id_mappings first, id_mappings second)
{
    if (!first.count || !second.count)
        return first.count ? first : second;
    id_mappings both = {0};
    EACH(from, first) {
        EACH(to, second) {
            uint64_t from_end = (uint64_t)from->outside + from->size;
            uint64_t to_end = (uint64_t)to->inside + to->size;
            uint64_t end = from_end < to_end ? from_end : to_end;
            uint32_t start = from->outside > to->inside ? from->outside : to->inside;
            if (start < end)
                *LIST_ADD(&both) = (struct id_mapping){from->inside + (start - from->outside),
                                                       to->outside + (start - to->inside),
                                                       (uint32_t)(end - start)};
        }
    }
    return both;
}

bool id_maps_find(id_mappings mappings, uint32_t inside, uint32_t *outside)
{
    *outside = inside;
    EACH(range, mappings) {
        if (inside >= range->inside && inside - range->inside < range->size) {
            *outside = range->outside + (inside - range->inside);
            return true;
        }
    }
    return !mappings.count;
}
