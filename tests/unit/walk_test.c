#include "sweep_support.h"

#include <sys/resource.h>

#include "base/walk.h"

static strings seen;
static size_t visits, deepest;

static enum walk_next list(void *owner, const struct walk_entry *entry)
{
    (void)owner;
    assert_int_equal(strlen(entry->path), entry->path_size);
    strings_add(&seen, arena_format("%s:%d", entry->path, entry->type));
    if (text_equal(entry->name, "fail"))
        return fail("told to");
    return text_equal(entry->name, "skip") ? WALK_SKIP : WALK_ENTER;
}

static int walk_here(unsigned flags, enum walk_next (*visit)(void *, const struct walk_entry *))
{
    AUTO_CLOSE int here = open(".", O_PATH);
    seen = (strings){0};
    visits = deepest = 0;
    return walk_tree(here, flags, visit, NULL);
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void visits_everything_and_follows_no_link(void **state)
{
    (void)state;
    shell("mkdir -p a/b skip/c; touch a/b/f; mkfifo p; ln -s a l");
    assert_ok(walk_here(0, list));
    qsort(seen.items, seen.count, sizeof *seen.items, by_text);
    assert_string_equal(strings_join(seen, " "), "a/b/f:8 a/b:4 a:4 l:10 p:1 skip:4");
}

static void a_visitor_can_fail_it(void **state)
{
    (void)state;
    shell("mkdir -p a/fail/b");
    assert_int_equal(walk_here(0, list), -1);
    assert_string_equal(error_text(), "told to");
    assert_int_equal(seen.count, 2);
}

static enum walk_next count(void *owner, const struct walk_entry *entry)
{
    (void)owner;
    visits++;
    if (entry->depth > deepest)
        deepest = entry->depth;
    return WALK_ENTER;
}

static void add_siblings(int dir)
{
    const char *paths[] = {"a", "a/x", "z", "z/x"};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_int_equal(mkdirat(dir, paths[i], 0755), 0);
}

static void takes_more_depth_than_paths_or_descriptors_allow(void **state)
{
    (void)state;
    const int levels = 2100;
    close(make_deep(".", levels, add_siblings));
    struct rlimit usual, few;
    getrlimit(RLIMIT_NOFILE, &usual);
    few = (struct rlimit){48, usual.rlim_max};
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &few), 0);
    int result = walk_here(0, count);
    setrlimit(RLIMIT_NOFILE, &usual);
    assert_ok(result);
    assert_int_equal(visits, 5 * levels);
    assert_int_equal(deepest, levels + 1);
}

static enum walk_next swap_for_link(void *owner, const struct walk_entry *entry)
{
    if (text_equal(entry->name, "swapped") && entry->type == DT_DIR)
        shell("rm -r swapped; ln -s skip swapped");
    if (text_equal(entry->name, "removed"))
        shell("rm -rf removed");
    return list(owner, entry);
}

static void a_folder_may_vanish_or_become_a_link(void **state)
{
    (void)state;
    shell("mkdir -p swapped removed/x skip/secret stays/x");
    assert_ok(walk_here(0, swap_for_link));
    assert_true(strings_contain(seen, "stays/x:4"));
    assert_null(strstr(strings_join(seen, " "), "secret"));
}

static void a_forbidden_folder_is_not_skipped_unless_asked(void **state)
{
    (void)state;
    shell("mkdir -p closed/x; chmod 0 closed");
    assert_int_equal(walk_here(0, list), -1);
    assert_string_equal(error_text(), "read the folder closed: permission denied");
    assert_ok(walk_here(WALK_SKIP_FORBIDDEN, list));
    assert_int_equal(seen.count, 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_folder, leave_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(visits_everything_and_follows_no_link),
        TEST(a_visitor_can_fail_it),
        TEST(takes_more_depth_than_paths_or_descriptors_allow),
        TEST(a_folder_may_vanish_or_become_a_link),
        TEST(a_forbidden_folder_is_not_skipped_unless_asked),
    };
    drop_root();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
