/* Whether other sandboxes are at work in the same folders. */
#pragma once

#include "base/text.h"

/* Makes it known that this process sweeps the folders, for as long as it lives. Returns when the
 * oldest other sweeper of them, or of folders in or around them, began; or UINT64_MAX. */
uint64_t overlap_join(strings folders, uint64_t started_ns);
