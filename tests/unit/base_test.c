/* The arena, units, paths, text and command-line options. */
#include "config_support.h"

#include "base/options.h"
#include "base/path.h"
#include "base/units.h"

typedef int parser(const char *text, uint64_t *value);

static void assert_all_mean(parser *parse, const char *spellings, uint64_t expected)
{
    strings texts = strings_split(spellings, "|");
    EACH(text, texts) {
        uint64_t value;
        assert_ok(parse(*text, &value));
        assert_int_equal(value, expected);
    }
}

static void assert_all_fail(parser *parse, const char *spellings, const char *cause)
{
    strings texts = strings_split(spellings, "|");
    EACH(text, texts) {
        uint64_t value;
        assert_fails(parse(*text, &value), cause);
        assert_holds(error_text(), *text);
    }
}

TEST(sizes_as_people_type_them)
{
    assert_all_mean(parse_size, "512m|512M|512Mi|512MiB|512MB|512 mb|0.5G|524288k|536870912",
                    512 << 20);
    assert_all_mean(parse_size, "1T", 1ULL << 40);
    assert_all_fail(parse_size, "M|-1|+1|1e3|0x10|1,5G|1,024|.5G|1X|1MM| 1|1M |nan", "not a size");
    assert_all_fail(parse_size, "4194304T|99999999999999999999999", "too large");
    assert_all_fail(parse_size, "0.1", "too small");
    assert_fails(parse_size("", NEW(uint64_t)), "not a size");
}

TEST(durations_counts_and_fractions)
{
    assert_all_mean(parse_duration, "90|90s|90 s|90S|1.5m|90000ms|0.025h", 90000);
    assert_all_mean(parse_duration, "7d|168h", 604800000);
    assert_all_fail(parse_duration, "1m30s|1:30|30sec|-1s|s", "not a duration");
    assert_all_fail(parse_duration, "0.1ms", "too small");
    assert_all_mean(parse_thousandths, "0.5|0.500", 500);
    assert_all_fail(parse_thousandths, "500m|1/2|0,5", "not a number");
    assert_all_fail(parse_thousandths, "1000000.001", "too large");
    assert_all_mean(parse_count, "512|0512", 512);
    assert_all_fail(parse_count, "1.0|1k|-1|18446744073709551615", "not a whole number");
}

TEST(what_is_printed_reads_back)
{
    assert_string_equal(format_size(1536 << 20), "1536M");
    assert_string_equal(format_duration(90000), "90s");
    assert_string_equal(format_thousandths(1500), "1.5");
    assert_string_equal(format_size(UNLIMITED), "unlimited");
    for (uint64_t value = 1; value < 1ULL << 60; value *= value % 7 ? 2 : 3) {
        for (uint64_t near = value - 1; near <= value + 1; near++) {
            assert_all_mean(parse_size, format_size(near), near);
            assert_all_mean(parse_duration, format_duration(near), near);
            assert_all_mean(parse_count, format_count(near), near);
            if (near <= 1000000000)
                assert_all_mean(parse_thousandths, format_thousandths(near), near);
        }
    }
}

TEST(paths_are_cleaned_as_text)
{
    static const struct pair cases[] = {
        {"", "/"},
        {"//", "/"},
        {"a", "/a"},
        {"/a//b/./", "/a/b"},
        {"/a/b/../c", "/a/c"},
        {"/../../a", "/a"},
        {"a/../..", "/"},
        {"/.../..a/.b", "/.../..a/.b"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(path_clean(cases[i].key), cases[i].value);
    assert_string_equal(path_from("/a", "b"), "/a/b");
    assert_string_equal(path_from("/", "b"), "/b");
    assert_string_equal(path_from("/a", "/b"), "/b");
    assert_string_equal(path_name("/a/b"), "b");
    assert_string_equal(path_parent("/a/b"), "/a");
    assert_string_equal(path_parent("/a"), "/");
    assert_string_equal(path_parent("a"), ".");
}

TEST(paths_compare_by_whole_components)
{
    assert_true(path_within("/etc", "/etc") && path_within("/etc/a", "/etc"));
    assert_true(path_within("/etc", "/") && path_within("/", "/"));
    assert_false(path_within("/etcetera", "/etc") || path_within("/", "/etc"));
    assert_true(path_within_any("/b/c", STRINGS("/a", "/b").items));
    assert_false(path_within_any("/b/c", NULL));
}

TEST(text_and_lists)
{
    uint64_t number = 7;
    assert_true(text_equal(NULL, NULL) && !text_equal("", NULL));
    assert_true(text_ends_with("a.json", ".json") && !text_ends_with("n", ".json"));
    assert_string_equal(text_after("abc", "ab"), "c");
    assert_null(text_after("a", "ab"));
    assert_false(text_to_number("", &number) || text_to_number("18446744073709551616", &number));
    assert_int_equal(number, 7);
    assert_strings(strings_split(",a,,b;c;", ",;"), "a b c");
    assert_string_equal(env_get(STRINGS("A=1", "A=2=3", "AB=4"), "A"), "2=3");
    assert_null(env_get(STRINGS("AB=4"), "A"));

    strings list = {0};
    assert_false(strings_contain(list, "a"));
    for (size_t count = 1; count < 100; count++) {
        strings_add(&list, format_count(count));
        assert_null(list.items[count]);
        assert_string_equal(list.items[count / 2], format_count(count / 2 + 1));
    }
}

TEST(only_valid_utf8_decodes)
{
    uint32_t code;
    assert_int_equal(utf8_decode("\xf0\x9f\x98\x80", 4, &code), 4);
    assert_int_equal(code, 0x1f600);
    strings invalid = STRINGS("\x80", "\xc0\xaf", "\xe0\x80\xaf", "\xed\xa0\x80", "\xe2\x82",
                              "\xf4\x90\x80\x80", "\xc3(", "\xff");
    EACH(text, invalid)
        assert_int_equal(utf8_decode(*text, strlen(*text), &code), 0);
}

TEST(escaping_leaves_nothing_for_a_terminal)
{
    AUTO_BUFFER struct buffer out = {0};
    buffer_add_escaped(&out, "\x1b[2J\xff\xc2\x9b caf\xc3\xa9");
    assert_string_equal(out.data, "\\x1b[2J\\xff\\xc2\\x9b caf\xc3\xa9");
}

TEST(a_long_subject_does_not_push_out_the_cause)
{
    errno = ENOENT;
    assert_int_equal(fail_errno("%*s", 2 * ERROR_MAX, "x"), -1);
    assert_int_equal(errno, ENOENT);
    assert_true(text_ends_with(error_text(), ": no such file or directory"));
}

/* What the options and operands came to, or the failure. */
static const char *options_of(const char *line, enum option_order order)
{
    bool force = false;
    const char *bundle = "";
    strings env = {0};
    strings operands;
    const struct cli_option options[] = {{"force", 'f', .flag = &force},
                                         {"bundle", 'b', .text = &bundle},
                                         {"env", .list = &env},
                                         {0}};
    if (options_parse(strings_split(line, " "), options, order, &operands) < 0)
        return error_text();
    return arena_format("%d|%s|%s|%s", force, bundle, strings_join(env, " "),
                        strings_join(operands, " "));
}

TEST(options)
{
    static const struct pair cases[] = {
        {"run", "0|||"},
        {"run a --bundle x b -f", "1|x||a b"},
        {"run --bundle=x=y --env A --env=B", "0|x=y|A B|"},
        {"run -fbx", "1|x||"},
        {"run -f --force=false", "0|||"},
        {"run -- --force", "0|||--force"},
        {"run --force=yes", "--force takes no value"},
        {"run --bundle", "--bundle needs a value"},
        {"run --nope", "unknown option --nope; see agentsbx --help"},
        {"run -fz", "unknown option -z; see agentsbx --help"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(options_of(cases[i].key, OPTIONS_ANYWHERE), cases[i].value);
    assert_string_equal(options_of("run -b x ls -f --nope", OPTIONS_FIRST), "0|x||ls -f --nope");
}

static void releasing_the_arena_keeps_older_data_and_reuses_nothing_dirty(void **state)
{
    (void)state;
    const char *older = arena_text("older");
    for (int round = 0; round < 2; round++) {
        struct arena_mark mark = arena_mark();
        for (size_t size = 1; size < 1 << 20; size *= 3) {
            char *bytes = arena_alloc(size, 1);
            assert_int_equal((uintptr_t)bytes % _Alignof(max_align_t), 0);
            assert_null(memchr(bytes, 'x', size));
            memset(bytes, 'x', size);
        }
        arena_release(mark);
    }
    assert_string_equal(older, "older");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_as_people_type_them),
        cmocka_unit_test(durations_counts_and_fractions),
        cmocka_unit_test(what_is_printed_reads_back),
        cmocka_unit_test(paths_are_cleaned_as_text),
        cmocka_unit_test(paths_compare_by_whole_components),
        cmocka_unit_test(text_and_lists),
        cmocka_unit_test(only_valid_utf8_decodes),
        cmocka_unit_test(escaping_leaves_nothing_for_a_terminal),
        cmocka_unit_test(a_long_subject_does_not_push_out_the_cause),
        cmocka_unit_test(options),
        cmocka_unit_test(releasing_the_arena_keeps_older_data_and_reuses_nothing_dirty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
