/* System call filters. filter.c is the only file that calls libseccomp. */
#pragma once

#include <linux/filter.h>

#include "lib/spec/spec.h"

struct filter {
    struct sock_filter *code;
    size_t length;  /* 0 for no filter */
    unsigned flags; /* SECCOMP_FILTER_FLAG_* */
};

/* Makes one program of the profiles that are set. */
int filter_compile(const struct syscall_plan *plan, struct filter *out);
/* The same, keeping the result in a folder under a hash of the plan. */
int filter_compile_cached(const struct syscall_plan *plan, const char *folder, struct filter *out);
/* Takes back the `code` of an earlier compilation of the same plan. */
int filter_from_bytes(const struct syscall_plan *plan, const char *bytes, size_t size,
                      struct filter *out);
/* *listener is for FILTER_REFUSE, or -1 if the filter has none. */
int filter_load(const struct filter *filter, int *listener);

/* Whether any architecture has a call of this name. */
bool syscall_is_known(const char *name);
/* Its number on this architecture, or -1. */
int syscall_number(const char *name);
const char *syscall_name(int number); /* NULL if unknown */
const char *filter_library_version(void);
