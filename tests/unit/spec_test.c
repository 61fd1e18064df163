/* From config.json to the typed spec. */
#include "config_support.h"

#include <linux/mount.h>
#include <sys/resource.h>

#include "lib/spec/readers.h"

static struct spec spec;

static int read_with(const char *members)
{
    return spec_read(parsed(arena_format("{'ociVersion':'1.0.2','root':{'path':'r'},%s}", members)),
                     &spec);
}

static struct mount mount_with(const char *options)
{
    assert_ok(read_with(arena_format(
        "'mounts':[{'destination':'a/../b/','type':'tmpfs','source':'s','options':[%s]}]",
        options)));
    return spec.mounts.items[0];
}

TEST(dockers_config)
{
    assert_ok(spec_read(captured("docker20-hardened-flags"), &spec));
    assert_strings(spec.process.args, "sh -c id; grep memory /proc/self/cgroup");
    assert_true(spec.root.readonly && spec.process.no_new_privileges);
    assert_int_equal(spec.process.user.uid, 65534);
    assert_int_equal(spec.mounts.count, 11);
    assert_int_equal(spec.resources.memory.limit, 256 << 20);
    assert_int_equal(spec.resources.cpu.quota, 50000);
    assert_int_equal(spec.resources.pids, 64);
    assert_int_equal(spec.seccomp.default_action, FILTER_ERRNO);
    assert_string_equal(spec.hooks[HOOK_PRESTART].items->args.items[0], "libnetwork-setkey");
    assert_true(spec.namespaces[NS_PID].wanted && !spec.namespaces[NS_CGROUP].wanted);
}

TEST(a_pods_config)
{
    assert_ok(spec_read(captured("kubernetes-app"), &spec));
    assert_string_equal(spec.namespaces[NS_NETWORK].path, "/proc/218/ns/net");
    assert_string_equal(pairs_get(spec.annotations, "io.kubernetes.cri.container-name"), "app");
    assert_false(spec.seccomp.set);
    assert_null(spec.hostname);
}

TEST(unknown_null_and_empty_members_pass)
{
    assert_ok(read_with("'future':[1],'process':null,'linux':{'intelRdt':{},'resources':{"
                        "'memory':{'swappiness':18446744073709551615}}}"));
    assert_false(spec.process.args.count || spec.resources.memory.swappiness.set);
}

TEST(mount_options_are_sorted_and_the_last_wins)
{
    struct mount mount = mount_with("'ro','nosuid','rw','rnodev','size=1m','defaults','rslave'");
    assert_string_equal(mount.destination, "/b");
    assert_int_equal(mount.kind, MOUNT_FILESYSTEM);
    assert_int_equal(mount.flags.set, MOUNT_ATTR_NOSUID);
    assert_int_equal(mount.flags.clear, MOUNT_ATTR_RDONLY);
    assert_int_equal(mount.tree_flags.set, MOUNT_ATTR_NODEV);
    assert_int_equal(mount.propagation, MS_SLAVE | MS_REC);
    assert_strings(mount.options, "size=1m");
    assert_int_equal(mount_with("'noatime','strictatime'").flags.set, MOUNT_ATTR_STRICTATIME);
    assert_true(mount_with("'rbind','bind'").recursive);
    assert_int_equal(mount_with("'bind'").kind, MOUNT_BIND);
}

TEST(one_entry_can_hold_several_options)
{
    struct mount mount = mount_with("'rbind','ro,noexec,mode=1'");
    assert_int_equal(mount.flags.set, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC);
    assert_strings(mount.options, "mode=1");
}

TEST(an_execs_process_lies_over_another)
{
    struct process process = {.cwd = "/kept", .env = STRINGS("A=1"), .user.gid = 5};
    const char *text = requoted("{'args':['ls'],'env':['B=2'],'user':{'uid':4}}");
    assert_ok(process_parse(text, strlen(text), &process));
    assert_strings(process.env, "A=1 B=2");
    assert_true(text_equal(process.cwd, "/kept") && process.user.uid == 4 && process.user.gid == 5);
}

#define PROCESS(members) "'process':{'args':['a'],'cwd':'/'," members "}"
#define LINUX(members) "'linux':{" members "}"
#define SECCOMP(members) LINUX("'seccomp':{'defaultAction':'SCMP_ACT_ALLOW'," members "}")

/* An exec's parent gets its process in this form, so whatever is lost here is not applied. */
TEST(a_process_is_written_whole)
{
    const struct json *whole = parsed(
        "{'args':['a'],'env':['B=c'],'cwd':'/d','terminal':true,"
        "'user':{'uid':1,'gid':2,'umask':18,'additionalGids':[3]},"
        "'capabilities':{'bounding':['A'],'effective':['B'],'permitted':['C'],"
        "'inheritable':['D'],'ambient':['E']},"
        "'noNewPrivileges':true,'apparmorProfile':'p','selinuxLabel':'l','oomScoreAdj':-5,"
        "'ioPriority':{'class':'IOPRIO_CLASS_BE','priority':6},"
        "'scheduler':{'policy':'SCHED_BATCH','nice':-3,'priority':4,'runtime':5,'deadline':6,"
        "'period':7,'flags':['SCHED_FLAG_RECLAIM']},"
        "'rlimits':[{'type':'RLIMIT_AS','soft':8,'hard':18446744073709551615}]}");
    struct process process = {0};
    AUTO_BUFFER struct buffer given = {0};
    AUTO_BUFFER struct buffer written = {0};
    struct json_writer writer;
    assert_ok(process_read(whole, &process));
    json_begin(&writer, &written, false);
    process_write(&writer, NULL, &process);
    json_end(&writer);
    json_begin(&writer, &given, false);
    json_put_tree(&writer, NULL, whole);
    json_end(&writer);
    assert_string_equal(written.data, given.data);
}

TEST(faults_name_the_place_and_the_cause)
{
    static const struct pair cases[] = {
        {"'process':{'cwd':'/'}", "process: args is empty"},
        {"'process':{'args':['a'],'cwd':'x'}", "cwd is not an absolute path"},
        {PROCESS("'env':['A=1','B']"), "env[1] is not NAME=value"},
        {PROCESS("'user':{'UID':0}"), "process.user.UID: the key is spelled uid"},
        {PROCESS("'user':{'additionalGids':[4294967295]}"), "additionalGids[0]"},
        {PROCESS("'rlimits':[{'type':'RLIMIT_AS','soft':2,'hard':1}]"), "soft above hard"},
        {PROCESS("'rlimits':[{'type':'RLIMIT_AS'},{'type':'RLIMIT_AS'}]"), "appears twice"},
        {PROCESS("'rlimits':[{'type':'NOFILE'}]"), "is not one of RLIMIT_CPU"},
        {PROCESS("'ioPriority':{'class':'IOPRIO_CLASS_BE','priority':8}"), "from 0 to 7"},
        {"'mounts':[{'destination':'/a','type':'bind'}]", "mounts[0]: a bind mount needs a source"},
        {"'mounts':[{'destination':'/a'}]", "type is missing"},
        {"'hooks':{'poststop':[{'path':'sh'}]}", "hooks.poststop[0].path: not an absolute path"},
        {"'annotations':{'a':1}", "annotations.a: expected a string"},
        {LINUX("'namespaces':[{'type':'pid'},{'type':'pid'}]"), "the pid namespace appears twice"},
        {LINUX("'namespaces':[{'type':'net'}]"), "unknown namespace type net"},
        {LINUX("'namespaces':[{'type':'user'}]"), "needs uidMappings"},
        {LINUX("'uidMappings':[{'size':1}]"), "need a user namespace"},
        {LINUX("'uidMappings':[{'hostID':4294967294,'size':3}]"), "runs past the last id"},
        {LINUX("'rootfsPropagation':'open'"), "unknown propagation open"},
        {LINUX("'devices':[{'path':'/d','type':'x'}]"), "linux.devices[0].type"},
        {LINUX("'devices':[{'path':'/d','type':'c','fileMode':'rw'}]"), "fileMode: expected"},
        {LINUX("'intelRdt':{'closID':'a'}"), "linux.intelRdt: agentsbx does not support this"},
        {LINUX("'resources':{'devices':[{'access':'rx'}]}"), "letters other than"},
        {SECCOMP("'listenerPath':'/s'"), "does not support"},
        {SECCOMP("'syscalls':[{'action':'SCMP_ACT_NOTIFY'}]"), "is not one of"},
        {SECCOMP("'syscalls':[{'args':[{'index':6}]}]"), "a call has six arguments"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(read_with(cases[i].key), cases[i].value);
    assert_fails(spec_read(parsed("{'ociVersion':'2.0','root':{'path':'r'}}"), &spec), "1.x is");
    assert_fails(spec_read(parsed("{'ociVersion':'1.0'}"), &spec), "root is missing");
}

static const char *times(size_t count, const char *item)
{
    strings items = {0};
    while (count--)
        strings_add(&items, item);
    return strings_join(items, ",");
}

#define ONE_MOUNT "'mounts':[{'type':'tmpfs','destination':'%s','options':['%s']}]"

TEST(lists_have_a_limit)
{
    const char *mount = "{'destination':'/a','type':'tmpfs'}";
    assert_ok(read_with(arena_format("'mounts':[%s]", times(SPEC_MAX_ENTRIES, mount))));
    assert_fails(read_with(arena_format("'mounts':[%s]", times(SPEC_MAX_ENTRIES + 1, mount))),
                 "mounts: more than the limit of 4096 entries");
    assert_ok(read_with(arena_format(ONE_MOUNT, times(2048, "a"), times(64, "ro"))));
    assert_fails(read_with(arena_format(ONE_MOUNT, "/a", times(65, "ro"))), "limit of 64 options");
    assert_fails(read_with(arena_format(ONE_MOUNT, times(2049, "a"), "")), "limit of 4095 bytes");
    const char *rule = "{'names':['a','b','c'],'action':'SCMP_ACT_LOG'}";
    assert_fails(read_with(arena_format(SECCOMP("'syscalls':[%s]"), times(3000, rule))),
                 "limit of 8192 names and conditions");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dockers_config),
        cmocka_unit_test(a_pods_config),
        cmocka_unit_test(unknown_null_and_empty_members_pass),
        cmocka_unit_test(mount_options_are_sorted_and_the_last_wins),
        cmocka_unit_test(one_entry_can_hold_several_options),
        cmocka_unit_test(an_execs_process_lies_over_another),
        cmocka_unit_test(a_process_is_written_whole),
        cmocka_unit_test(faults_name_the_place_and_the_cause),
        cmocka_unit_test(lists_have_a_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
