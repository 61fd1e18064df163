/* How many sandboxes may run. The counts live beside the log, so they span every engine. */
#pragma once

#include "base/json_read.h"

struct admission_settings {
    uint64_t max_running, starts_per_minute, seconds_per_day; /* or UNLIMITED */
    uint64_t wait_ms;
};

/* The policy's "admission" section. Keys that are absent keep the value they had. */
json_reader admission_settings_read;

/* Held for as long as any copy of these descriptors is open, so a crash cannot leak it. */
struct admission {
    int fds[2];            /* -1 where unused */
    uint64_t remaining_ms; /* of the session's run time for today, or UNLIMITED */
    size_t entry;          /* this run's place in the session's ledger */
};

/* Waits up to wait_ms, then fails. With no limit set it makes no system call. A NULL session is
 * one shared by all callers that name none. */
int admission_enter(const struct admission_settings *settings, const char *audit_dir,
                    const char *session, struct admission *out);
/* Charges the run time to the session and frees the slot. */
void admission_leave(struct admission *admission);
