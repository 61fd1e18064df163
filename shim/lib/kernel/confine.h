/*
 * The steps by which the runtime's own long-lived processes give up what they do not use. A worker
 * takes them in the order of this file.
 */
#pragma once

#include <sys/resource.h>

#include "lib/kernel/filter.h"

/* A call that is allowed only if, for each mask given, the argument under it equals the value. */
struct call_condition {
    const char *name;
    struct {
        uint32_t argument;
        uint64_t mask, value;
    } when[3];
};

/* Every other call fails with ENOSYS. All lists also allow what confine.c calls `basic_calls`. */
struct call_list {
    const char *names;                       /* separated by spaces */
    const struct call_condition *conditions; /* ends with {0}; may be NULL */
    const struct call_list *also;            /* or NULL */
};

/*
 * Right after the fork: takes a name and a session of its own, blocks every signal, and drops the
 * environment, the memory that monitors share and each descriptor but those in `keep`.
 */
int confine_leave_parent(const char *name, const int *keep, size_t count);
/* Call it while the host's files can still be seen, as compiled filters are kept there. */
int confine_compile(const struct call_list *calls, struct filter *out);
/* Where the caller's ceiling is lower and cannot be raised, that is the limit. */
int confine_set_limit(int resource, rlim_t most);
/* Without root this also enters a new user namespace, which gives the right to do it. */
int confine_enter_empty_root(void);
/* Becomes a user whom no other process is, with no capabilities. It needs root. */
int confine_become_stranger(rlim_t most_threads);
/* The same, but it keeps the capabilities named. */
int confine_become_stranger_with(rlim_t most_threads, strings capabilities);
/* For a process with one thread. */
int confine_load(const struct filter *filter);
