/* What an administrator should know before allowing something. */
#pragma once

#include "commands/report/needs.h"

/* One phrase, or NULL if it is routine. */
const char *danger_of(enum need_kind kind, const char *name);
