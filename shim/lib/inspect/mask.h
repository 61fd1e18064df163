/* Hiding secrets, in logged arguments and in output. */
#pragma once

#include "base/json_read.h"

struct mask {
    const char *name;
    const char *pattern;
    strings keywords; /* every match starts with one; may be empty */
    bool luhn;        /* only digits that pass the card checksum */
    bool in_output;   /* every mask applies to the log; these to the workload's output too */
};
typedef LIST(struct mask) mask_list;

/* The policy's "masks" section, keyed by name. A known name changes that mask. */
json_reader masks_read;
int masks_check(mask_list masks);
/* Those that are for output. */
mask_list masks_for_output(mask_list masks);
/* One whole text, masked. NULL if the masks could not be applied. */
const char *masks_apply(mask_list masks, const char *text);

/* Masks a stream, wherever its reads happen to split it. */
struct masker;
struct masker *masker_new(mask_list masks);
/* Appends to `out`, holding back only what may yet turn out to be a secret. */
int masker_feed(struct masker *masker, const char *data, size_t size, struct buffer *out);
int masker_end(struct masker *masker, struct buffer *out); /* frees it */
