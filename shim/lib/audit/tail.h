/* The end of a day's file. These set errno only. */
#pragma once

#include "lib/audit/chain.h"

/* The link of the last whole line, or the origin if that is no record. */
int tail_link(int dir, const struct day *day, struct link *out);
/* Ends a last record that lacks only its newline, or removes an unfinished one. Returns how many
 * bytes it removed. The caller holds the lock. */
off_t tail_mend(int dir, const struct day *day);
