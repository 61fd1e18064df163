#include "lib/inspect/rules.h"

#include <stdlib.h>
#include <string.h>

#include "lib/inspect/keywords.h"
#include "lib/inspect/pattern.h"

enum {
    OVERLAP = 4 << 10, /* of the windows that a long line is searched in */
    FREE_STEPS = 20000,
};

const char *const rule_action_names[] = {"off", "flag", "refuse", "kill", NULL};

static int read_action(const struct json *value, void *out)
{
    int choice = json_read_choice(value, rule_action_names);
    if (choice < 0)
        return -1;
    *(enum rule_action *)out = (enum rule_action)choice;
    return 0;
}

static int read_rule(const struct json *value, struct rule *rule)
{
    static const struct json_field fields[] = {
        FIELD("pattern", pattern_read, struct rule, pattern),
        FIELD("keywords", keywords_read, struct rule, keywords),
        FIELD("syscall", json_read_text, struct rule, syscall),
        FIELD("network", json_read_bool, struct rule, network),
        FIELD("action", read_action, struct rule, action),
        {0},
    };
    if (!rule->name)
        *rule = (struct rule){.name = value->key, .action = RULE_FLAG};
    /* Inherited keywords would keep a new pattern from being tried. */
    if (json_get(value, "pattern"))
        rule->keywords = (strings){0};
    if (json_read_strict(value, fields, rule) < 0)
        return -1;
    if (!!rule->pattern + !!rule->syscall + rule->network != 1)
        return json_fail(value, "a rule has exactly one of pattern, syscall and network");
    if (rule->keywords.count && !rule->pattern)
        return json_fail(value, "keywords need a pattern");
    return 0;
}

JSON_NAMED_READER(rules_read, rule_list, read_rule)

static const struct pattern *compile_rule(const struct rule *rule)
{
    const struct pattern *pattern = pattern_compile(rule->pattern, false);
    if (!pattern)
        error_wrap("rules.%s", rule->name);
    return pattern;
}

int rules_check(rule_list rules)
{
    EACH(rule, rules)
        if (rule->pattern && !compile_rule(rule))
            return -1;
    return 0;
}

bool rules_stop_code(rule_list rules)
{
    EACH(rule, rules)
        if (rule->pattern && rule->action >= RULE_REFUSE)
            return true;
    return false;
}

struct scanner {
    rule_list rules;
    rule_hit *hit;
    void *owner;
    struct keywords keywords;
    struct buffer always; /* size_t: the rules with no keyword */
    struct buffer line;   /* the unfinished line, or the current window of it */
    size_t context;       /* how much of that is only there to look behind at */
    struct pattern_search window;
    uint64_t window_number;
    bool failed;
    struct rule_state {
        const struct pattern *pattern;
        uint64_t tried_in; /* a window's number */
        bool hit;
    } states[];
};

struct scanner *scanner_new(rule_list rules, rule_hit *hit, void *owner)
{
    struct scanner *scanner = calloc(1, sizeof *scanner + rules.count * sizeof scanner->states[0]);
    if (!scanner)
        out_of_memory();
    scanner->rules = rules;
    scanner->hit = hit;
    scanner->owner = owner;
    for (size_t i = 0; i < rules.count; i++) {
        const struct rule *rule = &rules.items[i];
        if (rule->pattern && rule->action != RULE_OFF &&
            !keywords_add_for(&scanner->keywords, rule->keywords, rule->pattern, false, i))
            buffer_add(&scanner->always, &i, sizeof i);
    }
    return scanner;
}

static void try_rule(void *context, size_t index, bool whole)
{
    struct scanner *scanner = context;
    struct rule_state *state = &scanner->states[index];
    if (!whole || state->hit || state->tried_in == scanner->window_number || scanner->failed)
        return;
    state->tried_in = scanner->window_number;
    if (!state->pattern && !(state->pattern = compile_rule(&scanner->rules.items[index]))) {
        scanner->failed = true;
        return;
    }
    struct pattern_search search = scanner->window;
    enum pattern_result result = pattern_search(state->pattern, &search);
    /* The next window decides what began in the overlap. Anything longer has defeated us. */
    if (result == PATTERN_ABSENT ||
        (result == PATTERN_UNDECIDED && search.start >= search.size - OVERLAP))
        return;
    state->hit = true;
    scanner->hit(scanner->owner, &scanner->rules.items[index]);
}

static void search_window(struct scanner *scanner, const char *text, size_t size, bool more_follows)
{
    if (!more_follows && size > scanner->context && text[size - 1] == '\r')
        size--;
    scanner->window_number++;
    scanner->window = (struct pattern_search){.text = text,
                                              .size = size,
                                              .from = scanner->context,
                                              .more_follows = more_follows,
                                              .steps = FREE_STEPS + size * PATTERN_STEPS_PER_BYTE};
    const size_t *always = (const size_t *)scanner->always.data;
    for (size_t i = 0; i < scanner->always.size / sizeof *always; i++)
        try_rule(scanner, always[i], true);
    const char *end = text + size;
    for (const char *at = text; (at = keywords_skip(&scanner->keywords, at, end)) < end; at++)
        keywords_visit(&scanner->keywords, at, end, try_rule, scanner);
}

/* Windows lie at fixed distances from the start of the line, wherever reads end. */
static void extend_line(struct scanner *scanner, const char *data, size_t size)
{
    struct buffer *line = &scanner->line;
    while (line->size + size > PATTERN_WINDOW) {
        size_t room = PATTERN_WINDOW - line->size;
        buffer_add(line, data, room);
        data += room;
        size -= room;
        search_window(scanner, line->data, line->size, true);
        buffer_drop_front(line, PATTERN_WINDOW - OVERLAP - PATTERN_CONTEXT);
        scanner->context = PATTERN_CONTEXT;
    }
    buffer_add(line, data, size);
}

static void finish_line(struct scanner *scanner, const char *data, size_t size)
{
    if (!scanner->line.size && size <= PATTERN_WINDOW) {
        search_window(scanner, data, size, false);
        return;
    }
    extend_line(scanner, data, size);
    search_window(scanner, scanner->line.data, scanner->line.size, false);
    buffer_resize(&scanner->line, 0);
    scanner->context = 0;
}

/* The start of the first line that may hold a keyword or is unfinished. */
static const char *skip_plain_lines(const struct scanner *scanner, const char *at, const char *end)
{
    if (scanner->line.size || scanner->always.size)
        return at;
    const char *keyword = keywords_skip(&scanner->keywords, at, end);
    const char *newline = memrchr(at, '\n', (size_t)(keyword - at));
    return newline ? newline + 1 : at;
}

int scanner_feed(struct scanner *scanner, const char *data, size_t size)
{
    for (const char *end = size ? data + size : data; data != end;) {
        data = skip_plain_lines(scanner, data, end);
        const char *newline = memchr(data, '\n', (size_t)(end - data));
        if (!newline) {
            extend_line(scanner, data, (size_t)(end - data));
            break;
        }
        finish_line(scanner, data, (size_t)(newline - data));
        data = newline + 1;
    }
    return scanner->failed ? -1 : 0;
}

int scanner_end(struct scanner *scanner)
{
    if (scanner->line.size)
        finish_line(scanner, "", 0);
    int result = scanner->failed ? -1 : 0;
    keywords_free(&scanner->keywords);
    buffer_free(&scanner->always);
    buffer_free(&scanner->line);
    free(scanner);
    return result;
}
