/*
 * Lets the disk meter sleep: a descriptor that becomes readable at any change, whoever made it, on
 * the places' filesystems. Unlike a mark on a mount, it reports new folders and links too.
 */
#pragma once

#include "workers/folders/meter/census.h"

/* Opens `*alarm` if it is -1. False if some place cannot be watched. */
bool alarm_set(int *alarm, const struct census *census);
/* While it is set, every write on those filesystems pays for it. */
void alarm_clear(int alarm);
