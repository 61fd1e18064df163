#include "lib/inspect/keywords.h"

#include <ctype.h>
#include <string.h>

struct keyword {
    size_t owner, size;
    char text[KEYWORD_MAX];
};

static uint8_t fold(char byte)
{
    return (uint8_t)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
}

void keywords_add(struct keywords *set, const char *word, size_t size, size_t owner)
{
    struct keyword keyword = {.owner = owner, .size = size};
    /* A keyword that ends early lets much through the sieve, so it is kept from longer ones. */
    size_t group = fold(word[0]) % (KEYWORD_GROUPS / 2U) * 2 + (size < KEYWORD_SIEVE_DEPTH);
    uint64_t bit = 1ULL << group;
    memcpy(keyword.text, word, size);
    buffer_add(&set->groups[group], &keyword, sizeof keyword);
    for (size_t i = 0; i < size && i < KEYWORD_SIEVE_DEPTH; i++) {
        set->sieve[i][fold(word[i])] |= bit;
        set->sieve[i][toupper((uint8_t)word[i])] |= bit;
        for (int digit = '0'; word[i] == '#' && digit <= '9'; digit++)
            set->sieve[i][digit] |= bit;
    }
    for (size_t i = size; i < KEYWORD_SIEVE_DEPTH; i++)
        set->ended[i] |= bit;
}

void keywords_free(struct keywords *set)
{
    for (size_t group = 0; group < KEYWORD_GROUPS; group++)
        buffer_free(&set->groups[group]);
}

static uint64_t sift(const struct keywords *set, const char *at, size_t position)
{
    return set->sieve[position][(uint8_t)at[position]] | set->ended[position];
}

static uint64_t groups_at(const struct keywords *set, const char *at, const char *end)
{
    uint64_t groups = UINT64_MAX;
    for (size_t i = 0; i < KEYWORD_SIEVE_DEPTH && at + i < end; i++)
        groups &= sift(set, at, i);
    return groups;
}

const char *keywords_skip(const struct keywords *set, const char *at, const char *end)
{
    /* Nearly every place fails on its first four bytes, so those are tested without a loop. */
    for (; at < end; at++)
        if ((end - at < 4 ||
             sift(set, at, 0) & sift(set, at, 1) & sift(set, at, 2) & sift(set, at, 3)) &&
            groups_at(set, at, end))
            break;
    return at;
}

static bool fits(char wanted, char byte)
{
    return fold(wanted) == fold(byte) || (wanted == '#' && isdigit((uint8_t)byte));
}

void keywords_visit(const struct keywords *set, const char *at, const char *end,
                    void (*found)(void *context, size_t owner, bool whole), void *context)
{
    for (uint64_t groups = groups_at(set, at, end); groups; groups &= groups - 1) {
        const struct buffer *group = &set->groups[__builtin_ctzll(groups)];
        const struct keyword *word = (const struct keyword *)group->data;
        for (size_t left = group->size / sizeof *word; left--; word++) {
            size_t same = 0;
            while (same < word->size && at + same < end && fits(word->text[same], at[same]))
                same++;
            if (same == word->size || at + same == end)
                found(context, word->owner, same == word->size);
        }
    }
}

int keywords_read(const struct json *value, void *out)
{
    *(strings *)out = (strings){0};
    if (json_read_strings(value, out) < 0)
        return -1;
    JSON_EACH(word, value)
        if (!word->size || word->size > KEYWORD_MAX || strchr(word->text, '\n'))
            return json_fail(word, "a keyword is 1 to %d bytes on one line", KEYWORD_MAX);
    return 0;
}

/* The closing bracket of the class that opens at `at`, or NULL if in doubt. */
static const char *class_end(const char *at)
{
    at += at[1] == '^' ? 2 : 1;
    for (const char *first = at; *at && *at != '['; at++) {
        if (*at == ']' && at != first)
            return at;
        if (*at == '\\' && strchr("QEc", *++at))
            break;
    }
    return NULL;
}

/* The last byte of the pattern's item at `at`, which is no literal; NULL for rare syntax. */
static const char *item_end(const char *at)
{
    if (*at == '[')
        return class_end(at);
    if (*at == '\\')
        return at[1] && strchr("bBdDsSwWhnrt", at[1]) ? at + 1 : NULL;
    if (*at == '{') {
        at += 1 + strspn(at + 1, "0123456789,");
        return *at == '}' ? at : NULL;
    }
    if (*at == '(' && (at[1] == '*' || (at[1] == '?' && !strchr(":=!<>", at[2]))))
        return NULL;
    return at;
}

/* The longest run of plain characters outside groups, or with `leading` the first. May be empty. */
static struct keyword required_literal(const char *at, bool leading)
{
    struct keyword best = {0};
    struct keyword run = {0};
    bool settled = false;
    for (const char *rest; (rest = text_after(at, "(?i)")) || (rest = text_after(at, "\\b")) ||
                           (rest = text_after(at, "^"));)
        at = rest;
    for (int depth = 0;; at++) {
        bool escaped = *at == '\\' && ispunct((uint8_t)at[1]);
        if (escaped || !strchr("\\^$.[|()?*+{\n", *at)) {
            at += escaped;
            if (!depth && run.size < KEYWORD_MAX)
                run.text[run.size++] = *at;
            continue;
        }
        if (run.size && *at && strchr("?*{", *at))
            run.size--;
        if (!settled && run.size >= best.size)
            best = run;
        run.size = 0;
        settled = leading;
        if (!*at)
            return best;
        depth += (*at == '(') - (*at == ')');
        if ((*at == '|' && !depth) || !(at = item_end(at)))
            return (struct keyword){0};
    }
}

bool keywords_add_for(struct keywords *set, strings words, const char *pattern, bool leading,
                      size_t owner)
{
    EACH(word, words)
        keywords_add(set, *word, strlen(*word), owner);
    if (words.count)
        return true;
    struct keyword literal = required_literal(pattern, leading);
    if (literal.size)
        keywords_add(set, literal.text, literal.size, owner);
    return literal.size;
}
