/* A workload's output under masks: any split of it gives the same result. */
#include "pieces.h"

static void mask(mask_list masks, const struct buffer *text, bool split, struct buffer *out)
{
    struct masker *masker = masker_new(masks);
    buffer_reserve(out, 1);
    for (size_t at = 0, size; at < text->size; at += size) {
        size = split ? piece_at(text, at) : text->size;
        EXPECT(masker_feed(masker, text->data + at, size, out) == 0);
    }
    EXPECT(masker_end(masker, out) == 0);
}

static bool same(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && memcmp(a->data, b->data, a->size) == 0;
}

static void fuzz_one(const char *data, size_t size)
{
    AUTO_BUFFER struct buffer text = {0};
    AUTO_BUFFER struct buffer whole = {0};
    AUTO_BUFFER struct buffer split = {0};
    mask_list masks = default_policy().masks;
    /* Without keywords: one that overlaps others, and one that looks behind. */
    *LIST_ADD(&masks) = (struct mask){.name = "overlap", .pattern = "ghp_a+ [a-z]{3}"};
    *LIST_ADD(&masks) = (struct mask){.name = "behind", .pattern = "(?<=pin )\\d+"};
    stretch(data, size, &text);
    mask(masks, &text, false, &whole);
    mask(masks, &text, true, &split);
    EXPECT(same(&whole, &split));
    EXPECT(same(&whole, &text) || memmem(whole.data, whole.size, "[masked:", strlen("[masked:")));
}
