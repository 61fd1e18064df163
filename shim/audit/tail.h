/* The end of a day's file. These set errno only. */
#pragma once

#include "audit/chain.h"

/* The link of the last whole line, or the origin if that is no record. */
int tail_link(int dir, const struct day *day, struct link *out);
/* Removes what follows the last newline, and returns how many bytes that was. Needs the lock. */
off_t tail_cut_fragment(int dir, const struct day *day);
