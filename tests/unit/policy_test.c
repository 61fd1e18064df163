/* Loading policies: extends, ceilings, lists, mistakes, and what `policy show` prints. */
#include "config_support.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "policy_text.h"

static char folder[] = "/tmp/agentsbx-policy-XXXXXX";
static struct policy policy;

static const char *save(const char *name, const char *text)
{
    const char *path = path_from(folder, name);
    assert_ok(replace_file(AT_FDCWD, path, text, strlen(text), 0644));
    return path;
}

/* Loads the members as a file that extends base.json, which has `inherited` over the default. */
static int load_over(const char *inherited, const char *members)
{
    save("shipped.json", policy_builtin("default"));
    save("base.json", requoted(arena_format("{%s%s'extends':'shipped.json'}", inherited,
                                            *inherited ? "," : "")));
    const char *text = arena_format("{%s%s'extends':'base.json'}", members, *members ? "," : "");
    return policy_load(save("top.json", requoted(text)), &policy);
}

static int load(const char *members)
{
    return load_over("", members);
}

static const char *bounds_of(enum limit limit)
{
    const struct limit_type *type = &limit_types[limit];
    return arena_format("%s to %s", type->format(policy.limits[limit].fallback),
                        type->format(policy.limits[limit].max));
}

TEST(the_built_ins_are_the_shipped_files_and_pass_the_check)
{
    strings names = STRINGS("default", "strict", "packages", "workbench", "unconfined");
    EACH(name, names) {
        AUTO_BUFFER struct buffer text = {0};
        const char *path = arena_format("policy/%s.json", *name);
        assert_ok(read_file(AT_FDCWD, path, JSON_MAX_BYTES, &text));
        assert_string_equal(policy_builtin(*name), text.data);
        assert_ok(policy_load(path, &policy));
        assert_ok(policy_check(&policy));
        assert_int_equal(policy.harden, !text_equal(*name, "unconfined"));
    }
}

TEST(a_file_holds_only_what_differs)
{
    assert_ok(load_over("'user':{'uid':5,'gid':6}", "'user':{'gid':7}"));
    assert_int_equal(policy.user.uid, 5);
    assert_int_equal(policy.user.gid, 7);
    assert_string_equal(bounds_of(LIMIT_TIMEOUT), "15m to 24h");
    assert_string_equal(policy.name, path_from(folder, "top.json"));
    assert_int_equal(policy.files.count, 3);

    assert_ok(policy_load(save("empty.json", "{}"), &policy));
    assert_true(strings_contain(policy.syscalls.allow, "read"));
    assert_ok(policy_load(save("alone.json", "{\"extends\": null}"), &policy));
    assert_true(policy.harden);
    assert_int_equal(policy.syscalls.allow.count, 0);
}

TEST(a_broken_chain_never_falls_back)
{
    save("b.json", "{\"extends\": \"a.json\"}");
    assert_fails(policy_load(save("a.json", "{\"extends\": \"b.json\"}"), &policy), "circle");
    assert_fails(policy_load(save("a.json", "{\"extends\": \"gone.json\"}"), &policy), "gone.json");
    assert_fails(policy_load(save("a.json", "{\"extends\": \"gone\"}"), &policy), "named gone");
    assert_fails(policy_load(save("a.json", "{\"extends\": 1}"), &policy), "expected a string");
    assert_fails(policy_load(save("a.json", "[]"), &policy), "expected an object");
    assert_int_equal(chmod(save("a.json", "{}"), 0666), 0);
    assert_fails(policy_load(path_from(folder, "b.json"), &policy), "writable by everyone");
}

TEST(ceilings)
{
    static const struct {
        enum limit limit;
        const char *inherited, *given, *expected;
    } cases[] = {
        {LIMIT_MEMORY, "", "'default':'4G'", "4G to unlimited"},
        {LIMIT_MEMORY, "", "'max':'512M'", "512M to 512M"},
        {LIMIT_MEMORY, "'max':'2G'", "'default':null", "2G to 2G"},
        {LIMIT_TIMEOUT, "", "'max':null", "15m to unlimited"},
        {LIMIT_CPUS, "", "'default':0.25,'max':'1.5'", "0.25 to 1.5"},
        {LIMIT_OUTPUT, "", "", "256M to 256M"},
        {LIMIT_OUTPUT, "", "'default':'1G'", "1G to 1G"},
        {LIMIT_DISK, "", "'default':'1M'", "1M to 1M"},
        {LIMIT_DISK, "'max':'8G'", "'default':'1M'", "1M to 8G"},
        {LIMIT_DISK, "", "'max':null", "2G to unlimited"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *name = limit_types[cases[i].limit].name;
        assert_ok(load_over(arena_format("'limits':{'%s':{%s}}", name, cases[i].inherited),
                            arena_format("'limits':{'%s':{%s}}", name, cases[i].given)));
        assert_string_equal(bounds_of(cases[i].limit), cases[i].expected);
    }
}

TEST(lists_add_and_null_empties_them)
{
    const char *base = "'mounts':{'protect':['a']},'network':{'allow':['a.example:1']},"
                       "'wasm':{'engine':['old','run']}";
    assert_ok(load_over(base, "'mounts':{'protect':['b//c/']},'network':{'allow':[]},"
                              "'wasm':{'engine':['new']}"));
    assert_strings(policy.mounts.protect,
                   ".git/hooks .git/config .git/commondir .git/config.worktree a b/c");
    assert_strings(policy.network.allow, "a.example:1");
    assert_strings(policy.wasm_engine, "new"); /* a command line is one value */

    assert_ok(load_over(base, "'mounts':{'protect':null},'network':{'allow':null}"));
    assert_int_equal(policy.mounts.protect.count + policy.network.allow.count, 0);
    assert_ok(load_over("'mounts':{'protect':null}", "'mounts':{'protect':['only']}"));
    assert_strings(policy.mounts.protect, "only");
}

TEST(mistakes_name_the_file_the_place_and_the_cause)
{
    static const struct pair cases[] = {
        {"'limts':{}", "line 1: limts: unknown key; known here: extends,"},
        {"\n\n'Limits':{}", "line 3: Limits: the key is spelled limits"},
        {"'user':{'uid':1,\n'uid':2}", "line 2: user.uid: the key appears twice"},
        {"'user':{'uid':0}", "user.uid: 0 is root"},
        {"'user':null", "user: expected an object, found null"},
        {"'harden':'false'", "harden: expected true or false"},
        {"'harden':null", "harden: expected true or false"},
        {"'limits':{'memory':'1G'}", "limits.memory: expected an object such as"},
        {"'limits':{'pids':{'default':0}}", "null means no limit"},
        {"'limits':{'pids':{'default':-1}}", "limits.pids.default: \"-1\" is not a whole number"},
        {"'limits':{'timeout':{'default':'25h'}}", "the default 25h is above the max 24h"},
        {"'syscalls':{'deny':['read','raed']}", "syscalls.deny[1]: no system call is named"},
        {"'mounts':{'allow':['data']}", "mounts.allow[0]: \"data\" is not an absolute path"},
        {"'mounts':{'allow':'/data'}", "mounts.allow: expected a list"},
        {"'mounts':{'protect':['../x']}", "not a path inside a shared folder"},
        {"'languages':{'go':{'command':['go']}}", "languages.go: needs a command, and a file"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_fails(load(cases[i].key), cases[i].value);
        assert_holds(error_text(), path_from(folder, "top.json"));
    }
}

TEST(what_show_prints_loads_back_the_same)
{
    static const struct pair cases[] = {
        {"", ""},
        {"'harden':false", "'user':{'uid':9},'audit':{'retention':'7d','dir':'/a/../b'}"},
        {"'limits':{'disk':{'max':'9G'}}", "'limits':{'disk':{'default':1025},'pids':{'max':3}}"},
        {"", "'limits':{'cpus':{'default':0.001,'max':999999.999},'output':{'default':null}}"},
        {"'syscalls':{'allow':null}", "'syscalls':{'allow':['read','read'],'probes':null}"},
        {"'network':{'allow':['a.example:1']}", "'network':{'allow':['b.example:2']}"},
        {"'delegate':{'path':'/r','args':['a']}", "'delegate':{'path':null,'args':['b','b']}"},
        {"", "'languages':{'sh':{'command':['bash']},'args':{'command':['x'],'file':'y'}}"},
        {"", "'rules':{'fork-bomb':{'pattern':'new'}},'masks':{'jwt':{'pattern':'new'}}"},
        {"'rules':{'fork-bomb':{'pattern':'new'}}", "'rules':{'fork-bomb':{'keywords':['ne']}}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct policy reloaded;
        assert_ok(load_over(cases[i].key, cases[i].value));
        const char *shown = policy_shown(&policy);
        assert_ok(policy_load(save("shown.json", shown), &reloaded));
        assert_int_equal(reloaded.documents.count, 1);
        assert_string_equal(policy_text(&reloaded), policy_text(&policy));
        assert_string_equal(policy_shown(&reloaded), shown);
    }
}

static int make_folder(void **state)
{
    (void)state;
    return mkdtemp(folder) ? 0 : -1;
}

static int remove_folder(void **state)
{
    (void)state;
    return remove_tree(AT_FDCWD, folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_built_ins_are_the_shipped_files_and_pass_the_check),
        cmocka_unit_test(a_file_holds_only_what_differs),
        cmocka_unit_test(a_broken_chain_never_falls_back),
        cmocka_unit_test(ceilings),
        cmocka_unit_test(lists_add_and_null_empties_them),
        cmocka_unit_test(mistakes_name_the_file_the_place_and_the_cause),
        cmocka_unit_test(what_show_prints_loads_back_the_same),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
