/* Records in words. The texts are in the arena, and not yet escaped. */
#pragma once

#include "commands/report/record.h"

/* The first line says what happened. The others give every member that it leaves out. */
strings describe_record(const struct record *record);
/* The first line alone. */
const char *summarize_record(const struct record *record);
