#include "lib/inspect/pattern.h"

#include <ctype.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    STACK_MIN = 32 << 10,
    STACK_MAX = 2 << 20,
    BYTES_PER_STEP = 4, /* running over text is cheaper than trying an item */
};

struct pattern {
    const char *text;
    bool anchored;
    pcre2_code *code;
};

static _Thread_local struct {
    void *compiled; /* a search tree of patterns */
    pcre2_match_data *match;
    pcre2_match_context *context;
    size_t steps, position; /* of the search under way */
} engine;

/*
 * PCRE2's own match limit starts afresh at each position and overlooks simple repeats, so it would
 * let quadratic work through. This is called before each item of a pattern, and counts both.
 */
static int count_step(pcre2_callout_block *block, void *unused)
{
    (void)unused;
    size_t now = block->current_position;
    size_t moved = now > engine.position ? now - engine.position : engine.position - now;
    size_t cost = 1 + moved / BYTES_PER_STEP;
    engine.position = now;
    if (cost > engine.steps)
        return PCRE2_ERROR_CALLOUT;
    engine.steps -= cost;
    return 0;
}

static void engine_start(void)
{
    engine.match = pcre2_match_data_create(1, NULL);
    engine.context = pcre2_match_context_create(NULL);
    if (!engine.match || !engine.context)
        out_of_memory();
    pcre2_set_callout(engine.context, count_step, NULL);
    pcre2_set_heap_limit(engine.context, STACK_MAX >> 10);
    pcre2_jit_stack_assign(engine.context, NULL,
                           pcre2_jit_stack_create(STACK_MIN, STACK_MAX, NULL));
}

static pcre2_code *compile(const char *text, bool anchored)
{
    uint32_t options = PCRE2_AUTO_CALLOUT | PCRE2_MULTILINE | PCRE2_NEVER_UTF;
    int error;
    size_t offset;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED,
                      options | (anchored ? PCRE2_ANCHORED : 0), &error, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR reason[160];
        pcre2_get_error_message(error, reason, sizeof reason);
        error_set(0, "bad pattern at offset %zu: %s", offset, (const char *)reason);
        return NULL;
    }
    /* Where the host forbids generated code, PCRE2 interprets the pattern. */
    (void)pcre2_jit_compile(code, PCRE2_JIT_COMPLETE | PCRE2_JIT_PARTIAL_HARD);
    return code;
}

static int compare(const void *left, const void *right)
{
    const struct pattern *a = left;
    const struct pattern *b = right;
    return a->anchored == b->anchored ? strcmp(a->text, b->text) : a->anchored - b->anchored;
}

const struct pattern *pattern_compile(const char *text, bool anchored)
{
    struct pattern wanted = {text, anchored, NULL};
    struct pattern **known = tfind(&wanted, &engine.compiled, compare);
    if (known)
        return *known;
    if (!engine.context)
        engine_start();
    if (!(wanted.code = compile(text, anchored)))
        return NULL;
    struct pattern *pattern = malloc(sizeof *pattern + strlen(text) + 1);
    if (!pattern)
        out_of_memory();
    wanted.text = memcpy(pattern + 1, text, strlen(text) + 1);
    *pattern = wanted;
    if (!tsearch(pattern, &engine.compiled, compare))
        out_of_memory();
    return pattern;
}

bool pattern_may_start_with(const struct pattern *pattern, uint8_t byte)
{
    uint32_t kind = 0;
    uint32_t first = 0;
    const uint8_t *bitmap = NULL;
    pcre2_pattern_info(pattern->code, PCRE2_INFO_FIRSTCODETYPE, &kind);
    pcre2_pattern_info(pattern->code, PCRE2_INFO_FIRSTCODEUNIT, &first);
    pcre2_pattern_info(pattern->code, PCRE2_INFO_FIRSTBITMAP, (void *)&bitmap);
    if (kind == 1)
        return tolower((uint8_t)first) == tolower(byte);
    return !bitmap || bitmap[byte / 8] >> byte % 8 & 1;
}

enum pattern_result pattern_search(const struct pattern *pattern, struct pattern_search *search)
{
    engine.steps = search->steps;
    engine.position = search->from;
    int result =
        pcre2_match(pattern->code, (PCRE2_SPTR)search->text, search->size, search->from,
                    search->more_follows ? PCRE2_PARTIAL_HARD : 0, engine.match, engine.context);
    search->steps = engine.steps;
    if (result == PCRE2_ERROR_NOMATCH)
        return PATTERN_ABSENT;
    if (result < 0 && result != PCRE2_ERROR_PARTIAL)
        return PATTERN_DEFEATED;
    const size_t *span = pcre2_get_ovector_pointer(engine.match);
    search->start = span[0];
    search->end = span[1];
    return result < 0 ? PATTERN_UNDECIDED : PATTERN_FOUND;
}

int pattern_read(const struct json *value, void *out)
{
    if (json_read_text(value, out) < 0)
        return -1;
    return value->size ? 0 : json_fail(value, "the pattern is empty");
}
