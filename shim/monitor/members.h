/* The sandbox's processes as /proc shows them, with a cgroup or without. Safe from any thread. */
#pragma once

#include "monitor/monitor.h"

/* The folder in /proc of each, init included. */
strings members_list(const struct sandbox *sandbox);

/* Each counts what a process did itself, and what the children that it has reaped did. */
struct member_counters {
    uint64_t own_cpu_ms, reaped_cpu_ms, system_ms, faults;
};
/* Zeros if the process has ended. */
struct member_counters member_counters(const char *folder);

/* The number after `key` in a file of lines such as "Pss:  12 kB", or 0. */
uint64_t number_after(const char *text, const char *key);
