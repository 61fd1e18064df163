#include "lib/inspect/mask.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "lib/inspect/keywords.h"
#include "lib/inspect/pattern.h"

enum {
    SLICE = 64 << 10,
    MAX_STEPS = PATTERN_WINDOW * PATTERN_STEPS_PER_BYTE,
};

static int read_mask(const struct json *value, struct mask *mask)
{
    static const struct json_field fields[] = {
        FIELD("pattern", pattern_read, struct mask, pattern),
        FIELD("keywords", keywords_read, struct mask, keywords),
        FIELD("luhn", json_read_bool, struct mask, luhn),
        FIELD("output", json_read_bool, struct mask, in_output),
        {0},
    };
    mask->name = value->key;
    if (json_get(value, "pattern"))
        mask->keywords = (strings){0};
    if (json_read_strict(value, fields, mask) < 0)
        return -1;
    return mask->pattern ? 0 : json_fail(value, "pattern is missing");
}

JSON_NAMED_READER(masks_read, mask_list, read_mask)

/* A keyword from the middle of a secret would hide nothing, so it is an error. */
static const struct pattern *compile_mask(const struct mask *mask)
{
    const struct pattern *pattern = pattern_compile(mask->pattern, true);
    strings words = mask->keywords;
    EACH(word, words) {
        struct pattern_search search = {
            .text = *word, .size = strcspn(*word, "#"), .more_follows = true, .steps = MAX_STEPS};
        if (pattern && search.size && pattern_search(pattern, &search) == PATTERN_ABSENT) {
            error_set(0, "no match can start with the keyword \"%s\"", *word);
            pattern = NULL;
        }
    }
    if (!pattern)
        error_wrap("masks.%s", mask->name);
    return pattern;
}

int masks_check(mask_list masks)
{
    EACH(mask, masks)
        if (!compile_mask(mask))
            return -1;
    return 0;
}

mask_list masks_for_output(mask_list masks)
{
    mask_list chosen = {0};
    EACH(mask, masks)
        if (mask->in_output)
            *LIST_ADD(&chosen) = *mask;
    return chosen;
}

/* Places are offsets in the whole stream, so that nothing depends on how it was cut. */
struct masker {
    mask_list masks;
    struct keywords keywords;
    struct buffer text; /* what is undecided, after some context */
    uint64_t base;      /* the place of text.data[0] */
    uint64_t at;        /* no secret that starts before here is still unknown */
    uint64_t done;      /* all before here is written or hidden */
    bool hiding_line;   /* a pattern was defeated: hide on from `done` to the end of the line */
    bool more_follows, undecided, failed;
    struct buffer *out;
    struct mask_state {
        const struct pattern *pattern;
        uint64_t next;    /* it is not tried again before here */
        uint64_t paid_at; /* its allowance of steps grows back with the text since here */
        size_t spent;
    } states[];
};

static const struct pattern *pattern_of(struct masker *masker, size_t index)
{
    struct mask_state *state = &masker->states[index];
    if (!state->pattern && !masker->failed)
        masker->failed = !(state->pattern = compile_mask(&masker->masks.items[index]));
    return state->pattern;
}

static void add_first_bytes(struct masker *masker, size_t index)
{
    const struct pattern *pattern = pattern_of(masker, index);
    for (int byte = 0; pattern && byte <= UINT8_MAX; byte++)
        if (pattern_may_start_with(pattern, (uint8_t)byte))
            keywords_add(&masker->keywords, &(char){(char)byte}, 1, index);
}

struct masker *masker_new(mask_list masks)
{
    struct masker *masker = calloc(1, sizeof *masker + masks.count * sizeof masker->states[0]);
    if (!masker)
        out_of_memory();
    masker->masks = masks;
    for (size_t i = 0; i < masks.count; i++)
        if (!keywords_add_for(&masker->keywords, masks.items[i].keywords, masks.items[i].pattern,
                              true, i))
            add_first_bytes(masker, i);
    return masker;
}

static bool passes_luhn(const char *text, size_t size)
{
    unsigned sum = 0;
    unsigned count = 0;
    while (size--)
        if (isdigit((uint8_t)text[size])) {
            unsigned digit = (unsigned)(text[size] - '0') << (count++ % 2);
            sum += digit > 9 ? digit - 9 : digit;
        }
    return count && sum % 10 == 0;
}

static const char *text_at(const struct masker *masker, uint64_t place)
{
    return masker->text.data + (place - masker->base);
}

static void write_up_to(struct masker *masker, uint64_t place)
{
    if (place <= masker->done)
        return;
    const char *from = text_at(masker, masker->done);
    if (masker->hiding_line)
        from = memchr(from, '\n', place - masker->done);
    if (from)
        buffer_add(masker->out, from, (size_t)(text_at(masker, place) - from));
    masker->hiding_line = !from;
    masker->done = place;
}

/* Secrets that overlap are hidden as one. */
static void hide(struct masker *masker, size_t index, size_t size)
{
    write_up_to(masker, masker->at);
    if (masker->done == masker->at && !masker->hiding_line)
        buffer_format(masker->out, "[masked:%s]", masker->masks.items[index].name);
    masker->states[index].next = masker->at + size;
    if (masker->done < masker->at + size)
        masker->done = masker->at + size;
}

static struct pattern_search search_here(const struct masker *masker,
                                         const struct mask_state *state)
{
    size_t before = masker->at - masker->base;
    size_t after = masker->text.size - before;
    size_t context = before < PATTERN_CONTEXT ? before : PATTERN_CONTEXT;
    uint64_t earned = (masker->at - state->paid_at) * PATTERN_STEPS_PER_BYTE;
    return (struct pattern_search){
        .text = text_at(masker, masker->at - context),
        .size = context + (after < PATTERN_WINDOW ? after : PATTERN_WINDOW),
        .from = context,
        .more_follows = masker->more_follows || after >= PATTERN_WINDOW,
        .steps = MAX_STEPS - (state->spent > earned ? state->spent - earned : 0),
    };
}

static void try_mask(void *context, size_t index, bool whole)
{
    struct masker *masker = context;
    struct mask_state *state = &masker->states[index];
    if ((!whole && !masker->more_follows) || masker->undecided || masker->at < state->next ||
        !pattern_of(masker, index))
        return;
    struct pattern_search search = search_here(masker, state);
    enum pattern_result result = pattern_search(state->pattern, &search);
    if (!whole || (result == PATTERN_UNDECIDED && search.size - search.from < PATTERN_WINDOW)) {
        masker->undecided = result != PATTERN_ABSENT;
        return;
    }
    state->next = masker->at + 1;
    state->paid_at = masker->at;
    state->spent = MAX_STEPS - search.steps;
    if (result == PATTERN_UNDECIDED || result == PATTERN_DEFEATED) {
        hide(masker, index, PATTERN_WINDOW);
        masker->hiding_line = true;
    } else if (result == PATTERN_FOUND && search.end > search.from) {
        size_t size = search.end - search.from;
        if (!masker->masks.items[index].luhn || passes_luhn(search.text + search.from, size))
            hide(masker, index, size);
    }
}

static int advance(struct masker *masker, bool more_follows, struct buffer *out)
{
    const uint64_t end = masker->base + masker->text.size;
    masker->out = out;
    masker->more_follows = more_follows;
    masker->undecided = false;
    while (masker->at < end && !masker->undecided && !masker->failed) {
        const char *from = text_at(masker, masker->at);
        const char *next = keywords_skip(&masker->keywords, from, text_at(masker, end));
        masker->at += (size_t)(next - from);
        if (masker->at == end)
            break;
        keywords_visit(&masker->keywords, next, text_at(masker, end), try_mask, masker);
        masker->at += !masker->undecided;
    }
    if (masker->failed)
        return -1;
    write_up_to(masker, masker->at);
    if (masker->at - masker->base > PATTERN_CONTEXT) {
        buffer_drop_front(&masker->text, masker->at - masker->base - PATTERN_CONTEXT);
        masker->base = masker->at - PATTERN_CONTEXT;
    }
    return 0;
}

int masker_feed(struct masker *masker, const char *data, size_t size, struct buffer *out)
{
    for (size_t fed = 0; fed < size && !masker->failed; fed += SLICE) {
        buffer_add(&masker->text, data + fed, size - fed < SLICE ? size - fed : SLICE);
        (void)advance(masker, true, out);
    }
    return masker->failed ? -1 : 0;
}

int masker_end(struct masker *masker, struct buffer *out)
{
    int result = advance(masker, false, out);
    keywords_free(&masker->keywords);
    buffer_free(&masker->text);
    free(masker);
    return result;
}

const char *masks_apply(mask_list masks, const char *text)
{
    AUTO_BUFFER struct buffer out = {0};
    struct masker *masker = masker_new(masks);
    buffer_add_text(&masker->text, text);
    return masker_end(masker, &out) < 0 ? NULL : arena_copy(out.data, out.size);
}
