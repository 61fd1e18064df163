/* A target defines fuzz_one. The arena is released after each input. */
#pragma once

#include <sanitizer/common_interface_defs.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arena.h"

static void fuzz_one(const char *data, size_t size);

/* A broken promise is a finding, like a crash. */
static inline void expect_no_fault(const char *fault)
{
    if (!fault)
        return;
    /* The runner closes stderr, and a sanitizer's summary still gets out. */
    __sanitizer_report_error_summary(arena_format("does not hold: %s", fault));
    abort();
}
#define EXPECT(condition) expect_no_fault((condition) ? NULL : #condition)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena_mark mark = arena_mark();
    fuzz_one((const char *)data, size);
    arena_release(mark);
    return 0;
}
