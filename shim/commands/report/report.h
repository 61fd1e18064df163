/* What the `audit` commands print. */
#pragma once

#include "commands/report/query.h"

struct list_options {
    uint64_t tail; /* only the last so many, or UNLIMITED */
    bool follow, json;
};

int report_list(const char *dir, const struct record_filter *filter,
                const struct list_options *options);
int report_timeline(const char *dir, const char *id, bool json);
int report_stats(const char *dir, const struct record_filter *filter, bool json);
/* Fails if the log does not verify. `earlier_head` may be NULL. */
int report_verify(const char *dir, const char *earlier_head, bool json);
