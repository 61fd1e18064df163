/* The sandbox's processes, as its own /proc shows them to the meter. Safe from any thread. */
#pragma once

#include <sys/types.h>

#include "workers/folders/meter/disk_meter.h"

/* What the monitors know of the sandbox's work and /proc does not show. Only the meter reads it. */
struct effort_ledger {
    _Atomic uint64_t bytes, cpu_ms, system_ms; /* of execs that have ended, and of fallocate */
    _Atomic uint64_t init_bytes;               /* from init's report of the exit */
    _Atomic bool has_exited;
};

/* Call it while the host's /proc can be seen. With no ledger, the effort has no bound. */
int members_begin(pid_t init, int cpu_counter, const struct effort_ledger *ledger);
/* The folder in /proc of each, init included. */
strings members_list(void);
/* Advances whenever the sandbox runs. */
uint64_t members_cpu_ns(void);
/* The most that the sandbox itself can have added to disk, by the kernel's counters. */
struct effort members_effort(void);

/* Each counts what a process did itself, and what the children that it has reaped did. */
struct member_counters {
    uint64_t cpu_ms, system_ms, faults;
    uint64_t reaped_cpu_ms; /* the part of cpu_ms that its children used */
};
/* Zeros if the process has ended. */
struct member_counters member_counters(const char *folder);
/* Whether it still runs, and its root can be seen. */
bool member_is_open(const char *folder);
/* A process whose first thread has ended shows its memory and files only under another thread. */
const char *member_live_thread(const char *folder);

/* The number after `key` in a file of lines such as "Pss:  12 kB", or 0. */
uint64_t number_after(const char *text, const char *key);
