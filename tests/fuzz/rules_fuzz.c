/* Code under rules: any split of it hits the same ones, and a derived keyword loses no match. */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "lib/inspect/keywords.h"
#include "pieces.h"

static void note_rule(void *names, const struct rule *rule)
{
    strings_add(names, rule->name);
}

static const char *hits(rule_list rules, const struct buffer *text, bool split)
{
    strings names = {0};
    struct scanner *scanner = scanner_new(rules, note_rule, &names);
    for (size_t at = 0, size; at < text->size; at += size) {
        size = split ? piece_at(text, at) : text->size;
        EXPECT(scanner_feed(scanner, text->data + at, size) == 0);
    }
    EXPECT(scanner_end(scanner) == 0);
    return strings_join(names, " ");
}

/* Not through pattern.c, which would keep every pattern that it is given. */
static bool really_matches(const char *pattern, const char *line, bool anchored)
{
    int error;
    size_t offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                                     PCRE2_MULTILINE | PCRE2_NEVER_UTF, &error, &offset, NULL);
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    pcre2_match_context *context = pcre2_match_context_create(NULL);
    pcre2_set_match_limit(context, 1000);
    bool found = code && pcre2_match(code, (PCRE2_SPTR)line, strlen(line), 0,
                                     anchored ? PCRE2_ANCHORED : 0, match, context) >= 0;
    pcre2_match_context_free(context);
    pcre2_match_data_free(match);
    pcre2_code_free(code);
    return found;
}

static void note_keyword(void *found, size_t owner, bool whole)
{
    (void)owner;
    *(bool *)found |= whole;
}

static void check_derived_keyword(const char *pattern, const char *line, bool leading)
{
    struct keywords set = {0};
    const char *end = line + strlen(line);
    bool found = !keywords_add_for(&set, (strings){0}, pattern, leading, 0);
    for (const char *at = line; (at = keywords_skip(&set, at, end)) < end; at++)
        if (at == line || !leading)
            keywords_visit(&set, at, end, note_keyword, &found);
    keywords_free(&set);
    EXPECT(found || !really_matches(pattern, line, leading));
}

static void fuzz_one(const char *data, size_t size)
{
    AUTO_BUFFER struct buffer text = {0};
    rule_list rules = default_policy().rules;
    stretch(data, size, &text);
    EXPECT(text_equal(hits(rules, &text, false), hits(rules, &text, true)));

    /* The first line is also a pattern for the second. */
    strings lines = strings_split(arena_copy(data, size), "\n");
    for (int leading = 0; leading <= 1 && lines.count > 1; leading++)
        check_derived_keyword(lines.items[0], lines.items[1], leading);
}
