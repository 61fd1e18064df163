/* The names at the top of a container's root. */
#pragma once

#include "decide/harden/host.h"

int top_list(const char *root, const char *own_layer, top_entries *out);
