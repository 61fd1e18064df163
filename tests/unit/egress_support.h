/* What the egress tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */

#include "base/arena.h"

#define assert_failure(result, words)                                     \
    do {                                                                  \
        assert_int_equal(result, -1);                                     \
        if (!strstr(error_text(), words))                                 \
            assert_string_equal(error_text(), words); /* to print both */ \
    } while (0)
