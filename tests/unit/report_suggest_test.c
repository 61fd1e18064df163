/* `policy suggest`: each overlay is loaded as a policy, and judged by what that then allows. */
#include "audit_support.h"

#include "commands/report/suggest.h"

static const char *printed;

static struct policy load(const char *name, const char *text)
{
    struct policy policy;
    const char *path = arena_format("%s/%s.json", top, name);
    write_file(path, O_TRUNC, text);
    if (policy_load(path, &policy) < 0)
        fail_msg("%s\n%s\n", error_text(), text);
    return policy;
}

static struct policy base_policy(void)
{
    return load("base",
                arena_format("{\"extends\": null, \"audit\": {\"dir\": \"%s\"},"
                             "\"syscalls\": {\"deny\": [\"bpf\"]},"
                             "\"rules\": {\"shell\": {\"pattern\": \"x\", \"action\": \"kill\"}},"
                             "\"limits\": {\"memory\": {\"default\": \"1G\"},"
                             "\"pids\": {\"default\": 10}, \"output\": {\"default\": \"1M\"},"
                             "\"timeout\": {\"default\": \"1m\", \"max\": \"90s\"}}}",
                             settings.dir));
}

static struct policy suggested(void)
{
    struct policy base = base_policy();
    printed = OUTPUT_OF(suggest_policy(&base, "last", false));
    assert_int_equal(status_of_call, 0);
    return load("overlay", printed);
}

static void only_what_a_policy_can_lift_is_added(void **state)
{
    (void)state;
    log_record("a", "create", "");
    log_record("a", "denied", "'syscall':'keyctl'");
    log_record("a", "denied", "'syscall':'keyctl'");
    log_record("a", "denied", "'syscall':'socket','detail':'AF_PACKET'");
    log_record("a", "denied", "'syscall':'bpf'");
    log_record("a", "denied", "'syscall':'#999'");
    log_record("a", "denied", "'network':true");
    log_record("a", "egress", "'host':'a.example','port':443,'allowed':false,'unlisted':true");
    log_record("a", "egress", "'host':'2001:db8::1','port':80,'allowed':false,'unlisted':true");
    log_record("a", "egress", "'host':'*.b.example','port':443,'allowed':false,'unlisted':true");
    log_record("a", "egress", "'host':'c.example','port':443,'allowed':false,'unlisted':false");
    log_record("a", "egress", "'host':'d.example','port':443,'allowed':true");
    log_record("a", "rule", "'rule':'shell','action':'kill'");
    struct policy policy = suggested();
    assert_string_equal(strings_join(policy.syscalls.allow, " "), "keyctl");
    assert_string_equal(strings_join(policy.network.allow, " "), "a.example:443 [2001:db8::1]:80");
    assert_int_equal(policy.rules.items[0].action, RULE_FLAG);
    assert_holds(printed, "keyctl: it was denied\n//     DANGEROUS: ");
    assert_holds(printed, "Not lifted: socket AF_PACKET");
    strings kept = STRINGS("bpf", "#999", "*.b.example", "c.example");
    EACH(name, kept)
        assert_holds(printed, arena_format("Not lifted: %s", *name));

    struct policy base = base_policy();
    const char *text = OUTPUT_OF(suggest_policy(&base, "a", true));
    struct json *result;
    assert_int_equal(json_parse(text, strlen(text), 0, &result), 0);
    assert_int_equal(json_get(result, "changes")->size, 4);
    assert_int_equal(json_get(result, "not_lifted")->size, 6);
}

static void limits_are_doubled_and_ceilings_move_only_if_they_must(void **state)
{
    (void)state;
    log_record("a", "create", "'limits':{'memory_bytes':1073741824,'timeout_ms':60000}");
    log_record("a", "exit", "'exec':1,'exit_code':1,'reason':'output','limit':'output'");
    log_record("a", "exit", "'exec':2,'exit_code':137,'reason':'timeout','limit':'timeout'");
    log_record("a", "exit", "'exit_code':137,'reason':'oom','refused_forks':3");
    struct policy policy = suggested();
    assert_int_equal(policy.limits[LIMIT_MEMORY].fallback, 2ULL << 30);
    assert_true(policy.limits[LIMIT_MEMORY].max == UNLIMITED);
    assert_int_equal(policy.limits[LIMIT_TIMEOUT].max, 120000);
    assert_int_equal(policy.limits[LIMIT_OUTPUT].fallback, 2 << 20);
    assert_false(policy.limits[LIMIT_OUTPUT].max_given);
    assert_int_equal(policy.limits[LIMIT_PIDS].fallback, 20);
}

static void a_limit_that_the_caller_chose_is_left_to_the_caller(void **state)
{
    (void)state;
    log_record("a", "create", "'limits':{'timeout_ms':1000}");
    log_record("a", "exit", "'exit_code':137,'reason':'timeout','limit':'timeout'");
    assert_int_equal(suggested().limits[LIMIT_TIMEOUT].fallback, 60000);
    assert_holds(printed, "the caller can ask for more");
}

static void a_rule_stands_for_the_refusal_that_it_caused_and_no_other(void **state)
{
    (void)state;
    log_record("a", "create", "");
    log_record("a", "refused", "'exec':1,'message':'in any words'");
    log_record("a", "rule", "'exec':1,'rule':'shell','action':'kill'");
    suggested();
    assert_holds(printed, "rules shell");
    assert_lacks(printed, "in any words");
    log_record("a", "refused", "'exec':2,'message':'for another cause'");
    log_record("a", "exec", "'exec':3");
    log_record("a", "rule", "'exec':3,'rule':'shell','action':'kill'");
    suggested();
    assert_holds(printed, "for another cause");
}

static void only_the_latest_run_of_an_id_counts(void **state)
{
    (void)state;
    log_record("a", "create", "");
    log_record("a", "denied", "'syscall':'keyctl'");
    log_record("a", "delete", "");
    log_record("a", "refused", "'message':'no','needs':{'key':'mounts.allow','value':'/etc/ssl'}");
    struct policy policy = suggested();
    assert_int_equal(policy.syscalls.allow.count, 0);
    assert_string_equal(strings_join(policy.mounts.allow, " "), "/etc/ssl");
    assert_holds(printed, "DANGEROUS");
    log_record("a", "create", "");
    assert_int_equal(suggested().mounts.allow.count, 0);
    assert_holds(printed, "did not stop");
}

static void a_failure_is_never_said_to_be_none_of_the_policys_doing(void **state)
{
    (void)state;
    log_record("a", "create", "");
    log_record("a", "exit", "'exit_code':1,'reason':'exited'");
    suggested();
    assert_holds(printed, "the log shows no cause");
    log_record("a", "exit", "'exit_code':1,'reason':'exited','message':'cannot map ids'");
    suggested();
    assert_holds(printed, "cannot map ids");
    log_record("a", "refused", "'needs':{'key':'mounts.allow','value':'/etc/ssl'}");
    log_record("a", "exit", "'exit_code':1,'failed_write':{'error':'EROFS','scratch':'/opt'}");
    log_record("a", "exit", "'exit_code':1,'failed_write':{'error':'EROFS','scratch':'opt'}");
    struct policy policy = suggested();
    assert_string_equal(strings_join(policy.mounts.allow, " "), "/etc/ssl");
    assert_string_equal(strings_join(policy.mounts.scratch, " "), "/opt");
    assert_holds(printed, "mounts.scratch cannot name it");
}

static void logged_text_stays_inside_its_comment_or_string(void **state)
{
    (void)state;
    const char *text = "/x\\n{\\\"harden\\\":false}\\r*/\\u2028\\\\";
    const char *id = "a\n{\"harden\":false}";
    log_record(id, "create", "");
    log_record(id, "denied", arena_format("'syscall':'%s'", text));
    log_record(id, "refused", arena_format("'message':'%s'", text));
    log_record(id, "refused", arena_format("'needs':{'key':'hooks.allow','value':'%s'}", text));
    log_record(id, "refused", "'needs':{'key':'harden','value':'false'}");
    struct policy policy = suggested();
    assert_true(policy.harden);
    assert_int_equal(policy.hooks.count, 1);
    assert_lacks(printed, "\n{\"harden");
    assert_null(strpbrk(printed, "\r\xe2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_what_a_policy_can_lift_is_added),
        TEST(limits_are_doubled_and_ceilings_move_only_if_they_must),
        TEST(a_limit_that_the_caller_chose_is_left_to_the_caller),
        TEST(a_rule_stands_for_the_refusal_that_it_caused_and_no_other),
        TEST(only_the_latest_run_of_an_id_counts),
        TEST(a_failure_is_never_said_to_be_none_of_the_policys_doing),
        TEST(logged_text_stays_inside_its_comment_or_string),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
