/* From linux.resources to cgroup files and systemd properties. */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "lib/cgroup/settings.h"
#include "lib/cgroup/systemd.h"

#undef fail /* cmocka has its own */
#include <cmocka.h>

typedef int planner(const struct resources *limits, bool fresh, settings *out);

static struct resources limits_from(const char *text)
{
    /* Single quotes keep the cases readable. */
    char *json = arena_text(text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    struct json *tree;
    struct resources limits = {0};
    assert_int_equal(json_parse(json, strlen(json), 0, &tree), 0);
    assert_int_equal(resources_read(tree, &limits), 0);
    return limits;
}

/* The writes as "file=value; ...", or the failure. */
static const char *writes(planner *plan, bool fresh, struct resources limits)
{
    settings list = {0};
    if (plan(&limits, fresh, &list) < 0)
        return error_text();
    strings lines = {0};
    EACH(setting, list)
        strings_add(&lines, arena_format("%s=%s", setting->file, setting->value));
    return strings_join(lines, "; ");
}

static const char *on_v1(const char *json)
{
    return writes(settings_for_v1, true, limits_from(json));
}

static const char *on_v2(const char *json)
{
    return writes(settings_for_v2, true, limits_from(json));
}

static const char *properties(planner *plan, bool fresh, const char *json)
{
    struct resources limits = limits_from(json);
    settings list = {0};
    assert_int_equal(plan(&limits, fresh, &list), 0);
    unit_properties found = systemd_properties(list);
    strings lines = {0};
    EACH(property, found)
        strings_add(&lines, arena_format("%s=%" PRId64, property->name, (int64_t)property->value));
    return strings_join(lines, " ");
}

static const char usual[] = "{'memory': {'limit': 4096, 'swap': 4096}, 'pids': {'limit': 5},"
                            "'cpu': {'shares': 512, 'quota': 50001, 'period': 200000}}";
static const char defaults[] = "{'memory': {'limit': -1}, 'pids': {'limit': -1},"
                               "'cpu': {'shares': 1024, 'quota': -1, 'period': 100000}}";

static void usual_limits(void **state)
{
    (void)state;
    assert_string_equal(on_v1(usual),
                        "memory.limit_in_bytes=4096; "
                        "memory.memsw.limit_in_bytes=4096; cpu.shares=512; "
                        "cpu.cfs_period_us=200000; cpu.cfs_quota_us=50001; pids.max=5");
    assert_string_equal(on_v2(usual), "memory.max=4096; memory.swap.max=0; cpu.weight=59; "
                                      "cpu.max=50001 200000; pids.max=5");
}

static void defaults_are_written_only_on_update(void **state)
{
    (void)state;
    assert_string_equal(on_v1(defaults), "");
    assert_string_equal(on_v2(defaults), "");
    assert_string_equal(
        writes(settings_for_v1, false, limits_from(defaults)),
        "memory.limit_in_bytes=-1; memory.memsw.limit_in_bytes=-1; cpu.shares=1024; "
        "cpu.cfs_period_us=100000; cpu.cfs_quota_us=-1; pids.max=max");
    assert_string_equal(writes(settings_for_v2, false, limits_from(defaults)),
                        "memory.max=max; memory.swap.max=max; cpu.weight=100; "
                        "cpu.max=max 100000; pids.max=max");
    assert_string_equal(writes(settings_for_v1, false, (struct resources){0}), "");
    assert_string_equal(writes(settings_for_v2, false, (struct resources){0}), "");
}

static void disks_and_huge_pages(void **state)
{
    (void)state;
    const char *json = "{'blockIO': {'weight': 500,"
                       "'throttleReadBpsDevice': [{'major': 8, 'minor': 0, 'rate': 7}],"
                       "'throttleWriteIOPSDevice': [{'major': 8, 'minor': 16, 'rate': 0}]},"
                       "'hugepageLimits': [{'pageSize': '2MB', 'limit': 0}]}";
    assert_string_equal(on_v1(json), "blkio.weight=500; blkio.throttle.read_bps_device=8:0 7; "
                                     "blkio.throttle.write_iops_device=8:16 0; "
                                     "hugetlb.2MB.limit_in_bytes=0; "
                                     "hugetlb.2MB.rsvd.limit_in_bytes=0");
    assert_string_equal(on_v2(json), "io.bfq.weight=500; io.max=8:0 rbps=7; io.max=8:16 wiops=max; "
                                     "hugetlb.2MB.max=0; hugetlb.2MB.rsvd.max=0");
}

static void shares_follow_the_curve(void **state)
{
    (void)state;
    static const unsigned cases[][2] = {
        {1, 1}, {2, 1}, {3, 2}, {102, 17}, {1023, 100}, {1025, 101}, {2048, 174}, {1 << 20, 10000},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(on_v2(arena_format("{'cpu': {'shares': %u}}", cases[i][0])),
                            arena_format("cpu.weight=%u", cases[i][1]));
}

static void unified_keys_name_only_a_controllers_files(void **state)
{
    (void)state;
    static const char *const refused[] = {
        "../memory.max", "memory.max/../x",       "cgroup.procs", "memory", "memory.", "",
        "tasks",         "cpuset.cpus.partition",
    };
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        struct resources limits = {0};
        *LIST_ADD(&limits.unified) = (struct pair){refused[i], "1"};
        assert_non_null(strstr(writes(settings_for_v2, true, limits), "not a cgroup setting"));
    }
    assert_string_equal(on_v2("{'unified': {'io.max': '8:0 rbps=2\\n8:16 rbps=3\\n'}}"),
                        "io.max=8:0 rbps=2; io.max=8:16 rbps=3");
    assert_non_null(strstr(on_v1("{'unified': {'memory.high': '1'}}"), "needs cgroup v2"));
}

static void impossible_limits_are_refused(void **state)
{
    (void)state;
    struct resources limits = {.memory = {.limit = 8192, .swap = 4096}};
    assert_non_null(strstr(writes(settings_for_v1, true, limits), "below the memory limit"));
    limits.memory.limit = 0;
    assert_non_null(strstr(writes(settings_for_v2, true, limits), "needs a memory limit"));
    limits.memory.swap = 0;
    *LIST_ADD(&limits.hugepages) = (struct named_amount){"2MB/../x", 1};
    assert_non_null(strstr(writes(settings_for_v2, true, limits), "not a huge page size"));
}

static void systemd_gets_the_same_limits(void **state)
{
    (void)state;
    assert_string_equal(properties(settings_for_v2, true, usual),
                        "MemoryMax=4096 MemorySwapMax=0 CPUWeight=59 CPUQuotaPerSecUSec=260000 "
                        "CPUQuotaPeriodUSec=200000 TasksMax=5");
    assert_string_equal(properties(settings_for_v1, true, usual),
                        "MemoryMax=4096 CPUShares=512 CPUQuotaPerSecUSec=260000 "
                        "CPUQuotaPeriodUSec=200000 TasksMax=5");
    assert_string_equal(properties(settings_for_v2, false, defaults),
                        "MemoryMax=-1 MemorySwapMax=-1 CPUWeight=100 CPUQuotaPerSecUSec=-1 "
                        "CPUQuotaPeriodUSec=100000 TasksMax=-1");
    assert_string_equal(properties(settings_for_v2, true, "{'unified': {'memory.high': '1M'}}"),
                        "MemoryHigh=1048576");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(usual_limits),
        cmocka_unit_test(defaults_are_written_only_on_update),
        cmocka_unit_test(disks_and_huge_pages),
        cmocka_unit_test(shares_follow_the_curve),
        cmocka_unit_test(unified_keys_name_only_a_controllers_files),
        cmocka_unit_test(impossible_limits_are_refused),
        cmocka_unit_test(systemd_gets_the_same_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
