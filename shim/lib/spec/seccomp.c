/* The caller's seccomp profile. */
#include "lib/spec/readers.h"

const char *const filter_action_names[] = {
    [FILTER_ALLOW] = "SCMP_ACT_ALLOW",
    [FILTER_LOG] = "SCMP_ACT_LOG",
    [FILTER_ERRNO] = "SCMP_ACT_ERRNO",
    [FILTER_TRACE] = "SCMP_ACT_TRACE",
    [FILTER_TRAP] = "SCMP_ACT_TRAP",
    [FILTER_KILL_THREAD] = "SCMP_ACT_KILL_THREAD",
    [FILTER_KILL_PROCESS] = "SCMP_ACT_KILL_PROCESS",
    [FILTER_REFUSE] = NULL,
};

const char *const comparison_names[] = {
    [COMPARE_NE] = "SCMP_CMP_NE",
    [COMPARE_LT] = "SCMP_CMP_LT",
    [COMPARE_LE] = "SCMP_CMP_LE",
    [COMPARE_EQ] = "SCMP_CMP_EQ",
    [COMPARE_GE] = "SCMP_CMP_GE",
    [COMPARE_GT] = "SCMP_CMP_GT",
    [COMPARE_MASKED_EQ] = "SCMP_CMP_MASKED_EQ",
    NULL,
};

/* TSYNC needs no action: the filter is loaded before the process has a second thread. */
const char *const seccomp_flag_names[] = {"SECCOMP_FILTER_FLAG_TSYNC", "SECCOMP_FILTER_FLAG_LOG",
                                          "SECCOMP_FILTER_FLAG_SPEC_ALLOW", NULL};

enum {
    SYSCALL_ARGUMENTS = 6,
    MAX_COMPILED_RULES = 8192, /* libseccomp's time grows faster than their number */
};

static int read_action(const struct json *value, void *out)
{
    int choice = text_equal(value->text, "SCMP_ACT_KILL")
                     ? FILTER_KILL_THREAD
                     : json_read_choice(value, filter_action_names);
    *(enum filter_action *)out = choice;
    return choice < 0 ? -1 : 0;
}

static int read_comparison(const struct json *value, void *out)
{
    int choice = json_read_choice(value, comparison_names);
    *(enum comparison *)out = choice;
    return choice < 0 ? -1 : 0;
}

static int read_index(const struct json *value, void *out)
{
    if (json_read_u32(value, out) < 0)
        return -1;
    return *(uint32_t *)out < SYSCALL_ARGUMENTS ? 0 : json_fail(value, "a call has six arguments");
}

static int read_flag(const struct json *value, const char **out)
{
    return json_read_choice(value, seccomp_flag_names) < 0 ? -1 : json_read_text(value, out);
}
SPEC_LIST_READER(read_flags, strings, read_flag)

JSON_OBJECT_READER(read_condition, FIELD("index", read_index, struct condition, index),
                   FIELD("value", json_read_u64, struct condition, value),
                   FIELD("valueTwo", json_read_u64, struct condition, value_two),
                   REQUIRED("op", read_comparison, struct condition, op))
SPEC_LIST_READER(read_conditions, condition_list, read_condition)

JSON_OBJECT_READER(read_rule, FIELD("names", few_strings_read, struct syscall_rule, names),
                   REQUIRED("action", read_action, struct syscall_rule, action),
                   FIELD("errnoRet", maybe_read, struct syscall_rule, error),
                   FIELD("args", read_conditions, struct syscall_rule, conditions))
SPEC_LIST_READER(read_rules, syscall_rules, read_rule)

JSON_OBJECT_READER(read_profile,
                   REQUIRED("defaultAction", read_action, struct seccomp_profile, default_action),
                   FIELD("defaultErrnoRet", maybe_read, struct seccomp_profile, default_error),
                   FIELD("architectures", few_strings_read, struct seccomp_profile, architectures),
                   FIELD("flags", read_flags, struct seccomp_profile, flags),
                   FIELD("syscalls", read_rules, struct seccomp_profile, rules),
                   WHOLE("listenerPath", unsupported_read))

int seccomp_read(const struct json *value, void *out)
{
    struct seccomp_profile *profile = out;
    profile->set = true;
    if (read_profile(value, out) < 0)
        return -1;
    size_t total = 0;
    EACH(rule, profile->rules)
        total += rule->names.count * (1 + rule->conditions.count);
    if (total > MAX_COMPILED_RULES)
        return json_fail(value, "more than the limit of %d names and conditions",
                         MAX_COMPILED_RULES);
    return 0;
}
