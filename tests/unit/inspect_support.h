/* Shared by the tests of shim/lib/inspect. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <string.h>

#undef fail /* cmocka's; base/error.h has its own */
#include "base/json_read.h"

static inline int read_typed(const char *text, json_reader *read, void *out)
{
    struct json *tree;
    assert_int_equal(json_parse(text, strlen(text), JSON_TYPED_BY_HAND, &tree), 0);
    return read(tree, out);
}

static inline void read_built_in(const char *name, const char *key, json_reader *read, void *out)
{
    struct json *tree;
    const char *path = arena_format("policy/%s.json", name);
    assert_int_equal(json_parse_file(AT_FDCWD, path, JSON_TYPED_BY_HAND, &tree), 0);
    assert_non_null(json_get(tree, key));
    assert_int_equal(read(json_get(tree, key), out), 0);
}

static inline const char *repeated(const char *text, size_t count)
{
    char *all = arena_alloc(strlen(text) * count + 1, 1);
    for (char *end = all; count--;)
        end = stpcpy(end, text);
    return all;
}

#define assert_error(part) assert_non_null(strstr(error_text(), part))
