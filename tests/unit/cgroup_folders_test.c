/* Placing, configuring and reading groups, with ordinary folders standing in for hierarchies. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "lib/cgroup/folders.h"
#include "lib/cgroup/place.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

static int enter_scratch(void **state)
{
    char *folder = arena_text("/tmp/cgroup-test-XXXXXX");
    *state = folder;
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int leave_scratch(void **state)
{
    return chdir("/tmp") < 0 ? -1 : remove_tree(AT_FDCWD, path_name(*state));
}

static void put(const char *path, const char *text)
{
    assert_int_equal(make_folders(path_parent(path), 0755), 0);
    assert_int_equal(replace_file(AT_FDCWD, path, text, strlen(text), 0644), 0);
}

static struct cgroup_host v2_host(bool runs_systemd)
{
    struct cgroup_host host = {.is_root = true, .runs_systemd = runs_systemd};
    put("v2/slice/caller/cgroup.procs", "7\n");
    *LIST_ADD(&host.trees) = (struct hierarchy){NULL, "v2", "/slice/caller"};
    return host;
}

static struct cgroup_host hybrid_host(void)
{
    struct cgroup_host host = {.is_root = true};
    put("memory/caller/cgroup.procs", "7\n");
    *LIST_ADD(&host.trees) = (struct hierarchy){"memory", "memory", "/caller"};
    *LIST_ADD(&host.trees) = (struct hierarchy){"cpuset", "cpuset", "/"};
    *LIST_ADD(&host.trees) = (struct hierarchy){NULL, "unified", "/"};
    return host;
}

static struct cgroups placed(struct cgroup_host host, enum cgroup_driver driver, const char *path)
{
    struct cgroups cgroups;
    assert_int_equal(place_groups(&host, driver, path, "id", &cgroups), 0);
    return cgroups;
}

static void assert_refused(struct cgroup_host host, enum cgroup_driver driver, const char *path,
                           const char *reason)
{
    struct cgroups cgroups = {.unified = "stale"};
    assert_int_equal(place_groups(&host, driver, path, "id", &cgroups), -1);
    assert_non_null(strstr(error_text(), reason));
    assert_false(cgroup_exists(&cgroups) || cgroups.unit);
}

static void relative_paths_start_at_the_caller(void **state)
{
    (void)state;
    struct cgroups cgroups = placed(hybrid_host(), CGROUP_FILES, "a//b/");
    assert_string_equal(folder_v1(&cgroups, "memory"), "memory/caller/a/b");
    assert_string_equal(folder_v1(&cgroups, "cpuset"), "cpuset/a/b");
    assert_string_equal(cgroups.unified, "unified/a/b");
    assert_string_equal(placed(v2_host(false), CGROUP_FILES, "a").unified, "v2/slice/a");
    assert_string_equal(placed(v2_host(false), CGROUP_FILES, "/a").unified, "v2/a");
}

static void standalone_takes_only_what_it_needs(void **state)
{
    (void)state;
    struct cgroups cgroups = placed(hybrid_host(), CGROUP_STANDALONE, NULL);
    assert_int_equal(cgroups.v1.count, 1);
    assert_null(cgroups.unified);
    assert_non_null(text_after(cgroups.v1.items[0].path, "memory/caller/agentsbx-id-"));

    cgroups = placed(v2_host(true), CGROUP_STANDALONE, NULL);
    assert_true(cgroups.wrapped && !cgroups.unit);
    assert_string_equal(path_parent(path_parent(cgroups.unified)), "v2/slice");
}

static void groups_directly_in_a_slice_are_wrapped(void **state)
{
    (void)state;
    assert_string_equal(placed(v2_host(true), CGROUP_FILES, "/a").unified, "v2/a/container");
    assert_true(placed(v2_host(true), CGROUP_FILES, "/a.slice/b").wrapped);
    assert_string_equal(placed(v2_host(true), CGROUP_FILES, "/docker/a").unified, "v2/docker/a");
}

static void a_user_gets_only_a_delegated_folder(void **state)
{
    (void)state;
    struct cgroup_host host = v2_host(false);
    host.is_root = false;
    assert_null(placed(host, CGROUP_STANDALONE, NULL).unified);
    put("v2/slice/cgroup.procs", "");
    put("v2/slice/cgroup.controllers", "cpu cpuset pids\n");
    assert_null(placed(host, CGROUP_STANDALONE, NULL).unified);
    put("v2/slice/cgroup.controllers", "memory pids\n");
    assert_non_null(placed(host, CGROUP_STANDALONE, NULL).unified);
}

static void other_peoples_groups_are_refused(void **state)
{
    (void)state;
    struct cgroup_host host = hybrid_host();
    assert_refused(host, CGROUP_FILES, "/a/../caller", "\"..\"");
    assert_refused(host, CGROUP_FILES, "//.", "no group of its own");
    assert_refused(host, CGROUP_FILES, ".", "no group of its own");
    assert_refused(host, CGROUP_FILES, "/a\nb", "line break");
    assert_refused(host, CGROUP_FILES, arena_format("/%3000d", 1), "longer than");
    assert_refused(host, CGROUP_FILES, "/caller", "holds processes");
    assert_refused(host, CGROUP_FILES, "/caller/cgroup.procs", "is a file");
    put("unified/made/cgroup.events", "populated 1\nfrozen 0\n");
    assert_refused(host, CGROUP_FILES, "/made", "holds processes");
    put("unified/made/cgroup.events", "populated 0\nfrozen 0\n");
    assert_string_equal(placed(host, CGROUP_FILES, "/made").unified, "unified/made");
}

static void scopes_nest_in_their_slices(void **state)
{
    (void)state;
    struct cgroup_host host = v2_host(true);
    struct cgroups cgroups = placed(host, CGROUP_SYSTEMD, "a-b.slice:docker:1");
    assert_string_equal(cgroups.unified, "v2/a.slice/a-b.slice/docker-1.scope/container");
    assert_string_equal(cgroups.unit, "docker-1.scope");
    assert_string_equal(placed(host, CGROUP_SYSTEMD, "-.slice::1").unified, "v2/1.scope/container");
    assert_string_equal(placed(host, CGROUP_SYSTEMD, NULL).slice, "system.slice");

    static const char *const malformed[] = {"/a",           "a.slice:b", "a:b:c",  "a--b.slice::c",
                                            "a/b.slice::c", "::a/b",     ":a:b:c", "::a.slice"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_refused(host, CGROUP_SYSTEMD, malformed[i], "slice:prefix:name");
    put("v2/init.scope/cgroup.procs", "1\n");
    assert_refused(host, CGROUP_SYSTEMD, "-.slice::init", "holds processes");
}

static const char *recorded(const struct cgroups *cgroups)
{
    AUTO_BUFFER struct buffer text = {0};
    struct json_writer writer;
    json_begin(&writer, &text, false);
    cgroups_write(&writer, NULL, cgroups);
    json_end(&writer);
    return arena_text(text.data);
}

static void the_record_reads_back(void **state)
{
    (void)state;
    struct cgroup_host host = hybrid_host();
    host.runs_systemd = true;
    struct cgroups written = placed(host, CGROUP_SYSTEMD, "a.slice:b:c");
    const char *text = recorded(&written);
    struct json *tree;
    struct cgroups again = {0};
    assert_int_equal(json_parse(text, strlen(text), 0, &tree), 0);
    assert_int_equal(cgroups_read(tree, &again), 0);
    assert_true(again.wrapped && again.unit && again.slice && again.unified && again.v1.count == 2);
    assert_string_equal(recorded(&again), text);
}

static void only_swap_may_go_unlimited(void **state)
{
    (void)state;
    struct cgroups cgroups = placed(hybrid_host(), CGROUP_FILES, "/a");
    put("memory/a/memory.limit_in_bytes", "");
    put("memory/a/memory.swappiness", "6");
    struct resources limits = {.memory = {.limit = 4096, .swap = 4096, .kernel = 4096}};
    assert_int_equal(cgroup_update(&cgroups, &limits), 0);
    assert_int_equal(folder_number("memory/a", "memory.limit_in_bytes", NULL), 4096);
    assert_int_equal(folder_number("memory/a", "memory.swappiness", NULL), 0);
    limits.pids = 5;
    assert_int_equal(cgroup_update(&cgroups, &limits), -1);
    assert_non_null(strstr(error_text(), "pids.max"));
}

static void counters_leave_the_arena_alone(void **state)
{
    (void)state;
    put("a/memory.events", "oom 9\noom_kill_x 8\noom_kill 3\n");
    put("a/exec/cpu.stat", "usage_usec 2\n");
    put("a/exec/cgroup.threads", "10\n11\n");
    struct cgroups child = {.unified = "a/exec", .is_child = true};
    struct arena_mark mark = arena_mark();
    assert_int_equal(cgroup_oom_kills(&child), 3);
    assert_int_equal(cgroup_cpu_ns(&child), 2000);
    assert_int_equal(cgroup_task_count(&child), 2);
    assert_int_equal(cgroup_memory_peak(&child), 0);
    assert_ptr_equal(arena_mark().block, mark.block);
    assert_int_equal(arena_mark().used, mark.used);
}

static void no_cgroup_does_nothing(void **state)
{
    (void)state;
    struct cgroups none = {0};
    struct cgroups child;
    struct resources limits = {.pids = 1};
    pid_list pids;
    int born_in;
    assert_int_equal(cgroup_before_fork(&none, &limits, &born_in), 0);
    assert_int_equal(born_in, -1);
    assert_int_equal(cgroup_after_fork(&none, &limits, 0), 0);
    assert_int_equal(cgroup_join(&none), 0);
    assert_int_equal(cgroup_update(&none, &limits), 0);
    assert_int_equal(cgroup_make_child(&none, "exec", &child, &born_in), 0);
    assert_int_equal(cgroup_pids(&child, &pids), 0);
    assert_int_equal(pids.count, 0);
    assert_int_equal(cgroup_freeze(&none, true), 0);
    assert_int_equal(cgroup_remove(&none), 0);
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(relative_paths_start_at_the_caller),
        IN_SCRATCH(standalone_takes_only_what_it_needs),
        IN_SCRATCH(groups_directly_in_a_slice_are_wrapped),
        IN_SCRATCH(a_user_gets_only_a_delegated_folder),
        IN_SCRATCH(other_peoples_groups_are_refused),
        IN_SCRATCH(scopes_nest_in_their_slices),
        IN_SCRATCH(the_record_reads_back),
        IN_SCRATCH(only_swap_may_go_unlimited),
        IN_SCRATCH(counters_leave_the_arena_alone),
        IN_SCRATCH(no_cgroup_does_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
