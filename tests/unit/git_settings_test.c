/* The reader of git's settings, against git itself. */
#include "sweep_support.h"

#include "lib/git/settings.h"

/* Some versions of git read a tab or a carriage return inside a value as a space. */
static const char *with_spaces(const char *text)
{
    char *copy = arena_text(text);
    for (char *blank = copy; (blank = strpbrk(blank, "\t\r"));)
        *blank = ' ';
    return copy;
}

static const char *read_by_git(const char *text)
{
    AUTO_BUFFER struct buffer listed = {0};
    assert_ok(replace_file(AT_FDCWD, "config", text, strlen(text), 0600));
    shell("git --version >out; git config --file config --list -z >out 2>&1 || printf '!' >out");
    assert_ok(read_file(AT_FDCWD, "out", 1 << 20, &listed));
    if (listed.size == 1)
        return "refused";
    strings settings = {0};
    for (const char *at = listed.data; at < listed.data + listed.size; at += strlen(at) + 1)
        strings_add(&settings, strchr(at, '\n') ? at : arena_format("%s\ntrue", at));
    return with_spaces(strings_join(settings, "|"));
}

static const char *read_by_us(const char *text)
{
    git_settings found = {0};
    strings settings = {0};
    if (!git_settings_parse(text, strlen(text), &found))
        return "refused";
    EACH(setting, found)
        strings_add(&settings, arena_format("%s\n%s", setting->name, setting->value));
    return with_spaces(strings_join(settings, "|"));
}

static void assert_agrees(const char *text)
{
    assert_string_equal(arena_format("%s => %s", text, read_by_us(text)),
                        arena_format("%s => %s", text, read_by_git(text)));
}

static void awkward_texts_are_read_as_git_reads_them(void **state)
{
    (void)state;
    strings texts = strings_split(
        "a=b|[a]b|[A.B]C=D|[a \"B\"]c|[ \"b\"]c|[]a|[a ]b|[a\n\"b\"]c|[a\r\"b\"]c|[a \"b\" ]c|"
        "[a \"\\\"\\\\\\n\"]c|[a \"b\\\nc\"]d|[a \"\"]b|[a][b]c|[a]b\r|[a]b\r=c|[a]b #c|[a]1=b|"
        "[a]b=c\\|[a]b=c\\\r\n d|[a]b=c #\\\nd|[a]b=\"c;#\" d ;e|[a]b=\"c\nd\"|[a]b=\\x|"
        "[a]b=\\n\\t\\b|[a]b= \"\" c|[a]b=c \"\"|[a]b=c \\\n|[a]b=c\td\re|[a]b=\vc\f|\v[a]b|"
        "#a\r[b]c\n[d]e|\xef\xbb\xbf[a]b|\xef\xbb[a]b|[a]\xef\xbb\xbf|[\xc3\xa9]a|[a_b]c|[a]b_c",
        "|");
    EACH(text, texts)
        assert_agrees(*text);
    assert_agrees(arena_format("[a \"%02000d\"]b=c", 0));
}

static void so_are_random_ones(void **state)
{
    (void)state;
    strings pieces =
        strings_split("[a]|[B \"c\"]|\nk=|\nk=|k|=|\"|\\|\\\n|\n|\r\n|\r| |\t|#|;|]", "|");
    unsigned seed = 1;
    for (int round = 0; round < 150; round++) {
        const char *text = "[s]k=";
        for (int count = 0; count < 6; count++)
            text = arena_format("%s%s", text, pieces.items[(size_t)rand_r(&seed) % pieces.count]);
        assert_agrees(text);
    }
}

static void names_cannot_fill_the_memory(void **state)
{
    (void)state;
    AUTO_BUFFER struct buffer text = {0};
    git_settings found = {0};
    buffer_format(&text, "[color \"%01000d\"]", 0);
    while (text.size < 1 << 20)
        buffer_add_text(&text, "a\n");
    assert_false(git_settings_parse(text.data, text.size, &found));
    assert_in_range(found.count, 1, 5000);
}

static void a_path_that_versions_of_git_read_differently_is_not_trusted(void **state)
{
    (void)state;
    assert_int_equal(git_effect_of(&(struct git_setting){"core.worktree", "a b", 0, 0}),
                     GIT_NAMES_WORKTREE);
    assert_int_equal(git_effect_of(&(struct git_setting){"core.worktree", "a\tb", 0, 0}),
                     GIT_UNKNOWN);
    assert_int_equal(git_effect_of(&(struct git_setting){"remote.a.url", "a\rb", 0, 0}),
                     GIT_UNKNOWN);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_folder, leave_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(awkward_texts_are_read_as_git_reads_them),
        TEST(so_are_random_ones),
        TEST(names_cannot_fill_the_memory),
        TEST(a_path_that_versions_of_git_read_differently_is_not_trusted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
