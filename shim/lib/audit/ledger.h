/*
 * What one session has started and used, in a file of its own. A run holds a lock on its entry, so
 * an entry that is open but not locked belongs to a run that crashed. These set errno only.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct usage {
    uint64_t recent_starts; /* in the last minute */
    uint64_t today_ms;      /* with the runs that are still going */
    size_t free_entry;
};

/* Returns the session's file with its guard taken. Closing it, or ledger_start, releases that. */
int ledger_open(int admission_dir, const char *session);
int ledger_read(int ledger, struct usage *out);
int ledger_start(int ledger, size_t entry);
/* Takes the guard itself. */
void ledger_end(int ledger, size_t entry);
