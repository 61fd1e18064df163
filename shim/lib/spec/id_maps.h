/* Arithmetic on id mappings. An empty list of mappings leaves every id as it is. */
#pragma once

#include "lib/spec/spec.h"

/* Maps every id to itself, except that the `count` ids from `a` trade places with those from `b`.
 */
id_mappings id_maps_swap(uint32_t a, uint32_t b, uint32_t count);
/* The mapping that does `first` and then `second`. */
id_mappings id_maps_chain(id_mappings first, id_mappings second);
/* False if the id is not mapped. */
bool id_maps_find(id_mappings mappings, uint32_t inside, uint32_t *outside);
