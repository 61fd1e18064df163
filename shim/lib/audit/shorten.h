/* Records that are too long for one line of the log. */
#pragma once

#include "base/buffer.h"

/*
 * Rewrites a JSON object to at most `limit` bytes. Long texts and lists keep their beginnings, and
 * a `shortened` member gives the size and SHA-256 of the whole.
 */
int record_shorten(struct buffer *record, size_t limit);
