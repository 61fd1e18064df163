/* Shared by the tests that read JSON. They write it with ' for ", which reads better in C. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <string.h>

#undef fail /* cmocka's; base/error.h has its own */
#include "decide/policy/policy.h"
#include "lib/spec/spec.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_ok(result) assert_string_equal((result) < 0 ? error_text() : "ok", "ok")
#define assert_holds(text, part) assert_string_equal(strstr(text, part) ? (part) : (text), part)
#define assert_fails(result, part) assert_holds((result) < 0 ? error_text() : "no failure", part)
#define assert_strings(list, joined) assert_string_equal(strings_join(list, " "), joined)

static inline const char *requoted(const char *text)
{
    char *copy = arena_text(text);
    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return copy;
}

static inline const struct json *parsed(const char *text)
{
    struct json *tree = NULL;
    assert_ok(json_parse(requoted(text), strlen(text), 0, &tree));
    return tree;
}

static inline const struct json *captured(const char *name)
{
    struct json *tree = NULL;
    assert_ok(json_parse_file(AT_FDCWD, arena_format("tests/configs/%s.json", name), 0, &tree));
    return tree;
}

/* The shipped default with an overlay. The machine's own /etc/agentsbx has no say in it. */
static inline struct policy *policy_with(const char *overlay)
{
    struct policy *policy = NEW(struct policy);
    assert_ok(policy_load("policy/default.json", policy));
    assert_ok(policy_apply(parsed(overlay), policy));
    return policy;
}
