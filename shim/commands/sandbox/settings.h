/* The part of the host's /etc that programs need and that holds nothing private. */
#pragma once

#include "base/text.h"

/* Where a copy is mounted. The names in the sandbox's /etc are links into it. */
#define SETTINGS_INSIDE "/etc/.host"

/*
 * Makes the copy in `folder`, which is empty. `watch` is called with each of the host's paths
 * whose change would make the copy stale.
 */
int settings_copy(int folder, void (*watch)(void *owner, const char *path), void *owner);
/*
 * The folder that holds a current copy, which is kept for as long as this process lives. Copying
 * takes longer than a whole start, so one copy serves until /etc changes.
 */
const char *settings_cache_get(void);
