/* A policy file on top of a small one. What `policy show` prints of it must load back the same. */
#include <string.h>

#include "../unit/policy_text.h"
#include "fuzz.h"

static const char base[] =
    "{\"limits\": {\"timeout\": {\"default\": 9, \"max\": 99}, \"output\": {\"default\": 9}},"
    "\"syscalls\": {\"allow\": [\"read\"]}, \"mounts\": {\"protect\": [\".git\"]},"
    "\"languages\": {\"sh\": {\"command\": [\"sh\"], \"file\": \"main.sh\"}},"
    "\"rules\": {\"r\": {\"pattern\": \"a+\", \"keywords\": [\"aa\"]}},"
    "\"masks\": {\"m\": {\"pattern\": \"key.*\", \"keywords\": [\"key\"]}}}";

static int apply(const char *text, size_t size, struct policy *policy)
{
    struct json *document;
    return json_parse(text, size, JSON_TYPED_BY_HAND, &document) < 0
               ? -1
               : policy_apply(document, policy);
}

static void fuzz_one(const char *data, size_t size)
{
    struct policy policy = policy_blank("fuzz");
    struct policy reloaded = policy_blank("fuzz");
    EXPECT(apply(base, strlen(base), &policy) == 0);
    if (apply(data, size, &policy) < 0)
        return;
    const char *shown = policy_shown(&policy);
    if (strstr(shown, "\xef\xbf\xbd"))
        return; /* the writer replaced a stray surrogate */
    expect_no_fault(apply(shown, strlen(shown), &reloaded) < 0 ? error_text() : NULL);
    EXPECT(text_equal(policy_text(&policy), policy_text(&reloaded)));
}
