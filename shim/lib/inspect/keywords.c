#include "lib/inspect/keywords.h"

#include <ctype.h>
#include <string.h>

enum {
    HEAD = 4, /* the bytes that are tested at every place in the text */
    MAX_SIEVED = 64,
    HASH_BITS = 16,
};

/* A trie. Nodes are numbered from 1, so that 0 is "none". */
struct node {
    uint32_t child, sibling;
    uint32_t owners; /* a chain of nodes that hold only `value` and `sibling` */
    uint32_t value;  /* a byte in lower case, or an owner */
};

static struct node *node_at(const struct keywords *set, uint32_t number)
{
    return (struct node *)set->nodes.data + number - 1;
}

static uint32_t node_new(struct keywords *set, uint32_t value, uint32_t sibling)
{
    struct node node = {.value = value, .sibling = sibling};
    buffer_add(&set->nodes, &node, sizeof node);
    return (uint32_t)(set->nodes.size / sizeof node);
}

static uint8_t fold(char byte)
{
    return (uint8_t)(byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte);
}

static uint32_t child_for(struct keywords *set, uint32_t parent, uint8_t byte)
{
    uint32_t first = node_at(set, parent)->child;
    for (uint32_t child = first; child; child = node_at(set, child)->sibling)
        if (node_at(set, child)->value == byte)
            return child;
    uint32_t child = node_new(set, byte, first);
    node_at(set, parent)->child = child;
    return child;
}

static void sieve_add(struct keywords *set, const char *word, size_t size)
{
    /* Short keywords sift poorly, so they get groups of their own. */
    uint32_t group = 1U << (size < HEAD ? 28 + size : fold(word[0]) % 29U);
    for (size_t i = 0; i < size && i < KEYWORD_SIEVE_DEPTH; i++) {
        set->sieve[i][fold(word[i])] |= group;
        set->sieve[i][toupper((uint8_t)word[i])] |= group;
        for (int digit = '0'; word[i] == '#' && digit <= '9'; digit++)
            set->sieve[i][digit] |= group;
    }
    for (size_t i = size; i < KEYWORD_SIEVE_DEPTH; i++)
        set->ended[i] |= group;
    set->sieved++;
}

static uint32_t hash_head(const char *text)
{
    uint32_t head;
    memcpy(&head, text, HEAD);
    return (head | 0x20202020U) * 0x9e3779b1U >> (32 - HASH_BITS); /* in lower case */
}

static void hashes_add(struct keywords *set, const char *word)
{
    if (!set->hashes.data)
        memset(buffer_reserve(&set->hashes, 1 << HASH_BITS), 0, 1 << HASH_BITS);
    set->hashes.data[hash_head(word)] = 1;
}

void keywords_add(struct keywords *set, const char *word, size_t size, size_t owner)
{
    if (set->sieved < MAX_SIEVED || size < HEAD || memchr(word, '#', HEAD))
        sieve_add(set, word, size);
    else
        hashes_add(set, word);

    uint8_t first = fold(word[0]);
    if (!set->roots[first])
        set->roots[first] = node_new(set, first, 0);
    uint32_t last = set->roots[first];
    for (size_t i = 1; i < size; i++)
        last = child_for(set, last, fold(word[i]));
    uint32_t owners = node_new(set, (uint32_t)owner, node_at(set, last)->owners);
    node_at(set, last)->owners = owners;
}

void keywords_free(struct keywords *set)
{
    buffer_free(&set->hashes);
    buffer_free(&set->nodes);
}

static uint32_t sift(const struct keywords *set, const char *at, size_t position)
{
    return set->sieve[position][(uint8_t)at[position]] | set->ended[position];
}

const char *keywords_skip(const struct keywords *set, const char *at, const char *end)
{
    for (const char *hashes = set->hashes.data; end - at >= KEYWORD_SIEVE_DEPTH; at++) {
        uint32_t groups = sift(set, at, 0) & sift(set, at, 1) & sift(set, at, 2) & sift(set, at, 3);
        if (groups &&
            groups & sift(set, at, 4) & sift(set, at, 5) & sift(set, at, 6) & sift(set, at, 7))
            return at;
        if (hashes && hashes[hash_head(at)])
            return at;
    }
    while (at < end && !set->roots[fold(*at)] && !sift(set, at, 0))
        at++;
    return at;
}

/* `at` follows the bytes that led to the node. Recursion is no deeper than KEYWORD_MAX. */
static void descend(const struct keywords *set, uint32_t number, const char *at, const char *end,
                    bool whole, const struct keyword_visitor *visitor)
{
    const struct node *node = node_at(set, number);
    for (uint32_t owner = node->owners; owner; owner = node_at(set, owner)->sibling)
        visitor->found(visitor->context, node_at(set, owner)->value, whole);
    for (uint32_t child = node->child; child; child = node_at(set, child)->sibling) {
        uint32_t wanted = node_at(set, child)->value;
        if (at == end && visitor->wants_cut)
            descend(set, child, at, end, false, visitor);
        else if (at < end && (wanted == fold(*at) || (wanted == '#' && isdigit((uint8_t)*at))))
            descend(set, child, at + 1, end, true, visitor);
    }
}

void keywords_visit(const struct keywords *set, const char *at, const char *end,
                    const struct keyword_visitor *visitor)
{
    if (set->roots[fold(*at)])
        descend(set, set->roots[fold(*at)], at + 1, end, true, visitor);
    if (set->roots['#'] && isdigit((uint8_t)*at))
        descend(set, set->roots['#'], at + 1, end, true, visitor);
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

struct literal {
    char text[KEYWORD_MAX];
    size_t size;
};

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
static struct literal required_literal(const char *at, bool leading)
{
    struct literal best = {0};
    struct literal run = {0};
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
            return (struct literal){0};
    }
}

bool keywords_add_for(struct keywords *set, strings words, const char *pattern, bool leading,
                      size_t owner)
{
    EACH(word, words)
        keywords_add(set, *word, strlen(*word), owner);
    if (words.count)
        return true;
    struct literal literal = required_literal(pattern, leading);
    if (literal.size)
        keywords_add(set, literal.text, literal.size, owner);
    return literal.size;
}
