/* Secrets that are known by their name or their place. Masks find those known by their shape. */
#pragma once

#include "base/text.h"

/* The argument at `index`, with "[masked]" in place of any such secret. */
const char *secrets_hide(strings args, size_t index);
/* Whether NAME=value has a secret name, or a URL with credentials for its value. */
bool secrets_in_variable(const char *entry);
