#include "inspect_support.h"

#include "lib/inspect/mask.h"

#define AWS_KEY \
    "AKIA"      \
    "IOSFODNN7EXAMPLE"
#define KEY_HEADER    \
    "-----BEGIN RSA " \
    "PRIVATE KEY-----"

static mask_list defaults(void)
{
    mask_list masks = {0};
    read_built_in("default", "masks", masks_read, &masks);
    return masks;
}

static mask_list with_patterns(strings patterns)
{
    mask_list masks = {0};
    EACH(pattern, patterns)
        *LIST_ADD(&masks) = (struct mask){.name = "m", .pattern = *pattern};
    return masks;
}

static void expect(mask_list masks, const char *text, const char *masked)
{
    static const size_t pieces[] = {1, 2, 7, 101, 4096, 1 << 30};
    size_t size = strlen(text);
    for (size_t i = size > 10000 ? 3 : 0; i < COUNT_OF(pieces); i++) {
        AUTO_BUFFER struct buffer out = {0};
        struct masker *masker = masker_new(masks);
        for (size_t at = 0; at < size; at += pieces[i]) {
            size_t piece = size - at < pieces[i] ? size - at : pieces[i];
            assert_int_equal(masker_feed(masker, text + at, piece, &out), 0);
        }
        assert_int_equal(masker_end(masker, &out), 0);
        assert_string_equal(out.data, masked ? masked : text);
    }
}

static void ordinary_output_passes(void **state)
{
    (void)state;
    mask_list masks = defaults();
    AUTO_BUFFER struct buffer out = {0};
    struct masker *masker = masker_new(masks);
    assert_int_equal(masker_feed(masker, "total 600\n", 10, &out), 0);
    assert_int_equal(masker_end(masker, &out), 0);
    assert_string_equal(out.data, "total 600\n");
}

static void default_masks_hide_secrets(void **state)
{
    (void)state;
    mask_list masks = defaults();
    assert_int_equal(masks_check(masks), 0);
    expect(masks, "a " AWS_KEY " b " AWS_KEY, "a [masked:aws-key] b [masked:aws-key]");
    expect(masks, arena_format("ghp_%s\n", repeated("a1", 18)), "[masked:github-token]\n");
    expect(masks, arena_format("'sk-proj-%s'", repeated("a-", 30)), "'[masked:api-key]'");
    expect(masks, "eyJhbGciOiJub25lIn0.eyJhIjoxfQ.c2ln;", "[masked:jwt];");
    expect(masks, "4111 1111 1111 1111 123, 378282246310005.", "[masked:card] 123, [masked:card].");
    expect(masks, "id 078-05-1120", "id [masked:us-ssn]");
    expect(masks, "a\n" KEY_HEADER "\r\nMIIE+/==\r\n-----END RSA PRIVATE KEY-----\nb",
           "a\n[masked:private-key]\nb");
    expect(masks, KEY_HEADER "\nMIIE cut short", "[masked:private-key]");
    expect(
        masks,
        "4111111111111112 0.4111111111111111 1700000000000 2027-01-02 ASIA task-runner-of-names\n"
        "-----BEGIN CERTIFICATE-----\nAKIA",
        NULL);
}

static void only_strict_masks_output(void **state)
{
    (void)state;
    mask_list masks = defaults();
    assert_int_equal(masks_for_output(masks).count, 0);
    read_built_in("strict", "masks", masks_read, &masks);
    expect(masks_for_output(masks), AWS_KEY " 4111111111111111",
           "[masked:aws-key] 4111111111111111");
}

static void prompts_are_not_held_back(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {">>> ", ">>> "}, {"Password: ", "Password: "}, {"3 items", "3 items"},
        {"v1", "v1"},     {"Enter a", "Enter a"},       {"key AKIAIO", "key "},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER struct buffer out = {0};
        struct masker *masker = masker_new(defaults());
        assert_int_equal(masker_feed(masker, cases[i][0], strlen(cases[i][0]), &out), 0);
        assert_string_equal(out.data, cases[i][1]);
        assert_int_equal(masker_end(masker, &out), 0);
        assert_string_equal(out.data, cases[i][0]);
    }
}

static void masks_need_no_keywords(void **state)
{
    (void)state;
    expect(with_patterns(STRINGS("\\b\\w+@corp\\b")), "to bob@corp, x@y", "to [masked:m], x@y");
    expect(with_patterns(STRINGS("(?<=pin )\\d+")), "1 pin 22", "1 pin [masked:m]");
    expect(with_patterns(STRINGS("x*")), "axxb", "a[masked:m]b");
    expect(with_patterns(STRINGS("abcd", "cdef")), "-abcdef-", "-[masked:m]-");
}

static void text_that_defeats_the_matcher_is_hidden(void **state)
{
    (void)state;
    expect(defaults(), arena_format("a ghp_%s tail\nb", repeated("x", 100000)),
           "a [masked:github-token]\nb");
    expect(with_patterns(STRINGS("(a+)+b")), arena_format("-%s!", repeated("a", 60)),
           "-[masked:m]");
    expect(with_patterns(STRINGS("a[ab]*c")), arena_format("-%s!", repeated("ab", 50)), NULL);
}

static void every_byte_value_passes(void **state)
{
    (void)state;
    AUTO_BUFFER struct buffer in = {0};
    AUTO_BUFFER struct buffer out = {0};
    for (unsigned i = 0; i < 300000; i++)
        buffer_add(&in, &(char){(char)(i * i >> 5)}, 1);
    struct masker *masker = masker_new(defaults());
    assert_int_equal(masker_feed(masker, in.data, in.size, &out), 0);
    assert_int_equal(masker_end(masker, &out), 0);
    assert_int_equal(out.size, in.size);
    assert_memory_equal(out.data, in.data, in.size);
}

static void a_broken_mask_lets_nothing_out(void **state)
{
    (void)state;
    mask_list masks = {0};
    assert_int_equal(read_typed("{\"m\": {\"pattern\": \"id-\\\\d+-x\", \"keywords\": [\"-x\"]}}",
                                masks_read, &masks),
                     0);
    assert_int_equal(masks_check(masks), -1);
    assert_error("masks.m: no match can start with the keyword \"-x\"");
    AUTO_BUFFER struct buffer out = {0};
    struct masker *masker = masker_new(masks);
    assert_int_equal(masker_feed(masker, "id-1-x", 6, &out), -1);
    assert_int_equal(masker_end(masker, &out), -1);
    assert_int_equal(out.size, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_output_passes),
        cmocka_unit_test(default_masks_hide_secrets),
        cmocka_unit_test(only_strict_masks_output),
        cmocka_unit_test(prompts_are_not_held_back),
        cmocka_unit_test(masks_need_no_keywords),
        cmocka_unit_test(text_that_defeats_the_matcher_is_hidden),
        cmocka_unit_test(every_byte_value_passes),
        cmocka_unit_test(a_broken_mask_lets_nothing_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
