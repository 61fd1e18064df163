/* Where a file really lies, seen through the host's bind mounts. */
#pragma once

#include "decide/harden/host.h"

/* See `origins` in struct host. */
int origins_find(const struct file_facts *file, bool below, strings *out);
