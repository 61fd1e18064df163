/* Reading one policy document over another: values replace, lists add, and null empties a list. */
#include "decide/policy/policy.h"

#include <string.h>
#include <sys/resource.h>

#include "base/path.h"
#include "base/units.h"
#include "lib/inspect/signature.h"
#include "lib/kernel/filter.h"

#define LIMIT_TYPE(constant, name, variable, record_name, unit, by, ...)           \
    [constant] = {name,         variable,      record_name,      json_read_##unit, \
                  parse_##unit, format_##unit, .enforcer = (by), __VA_ARGS__},
const struct limit_type limit_types[LIMIT_COUNT] = {LIMITS(LIMIT_TYPE)};

enum limit limit_named(const char *name)
{
    enum limit limit = 0;
    while (limit < LIMIT_COUNT && !text_equal(limit_types[limit].name, name))
        limit++;
    return limit;
}

#define SECTION(name, ...)                                            \
    static int name(const struct json *value, void *out)              \
    {                                                                 \
        static const struct json_field fields[] = {__VA_ARGS__, {0}}; \
        return json_read_strict(value, fields, out);                  \
    }

#define ADDING_LIST(name, read_item)                     \
    JSON_LIST_READER(name##_each, strings, read_item)    \
    static int name(const struct json *value, void *out) \
    {                                                    \
        if (value->type != JSON_NULL)                    \
            return name##_each(value, out);              \
        *(strings *)out = (strings){0};                  \
        return 0;                                        \
    }

static int read_inner_path(const struct json *value, void *out)
{
    if (json_read_text(value, out) < 0)
        return -1;
    const char *clean = path_clean(value->text) + 1;
    if (value->text[0] == '/' || !*clean || strings_contain(strings_split(value->text, "/"), ".."))
        return json_fail(value, "\"%s\" is not a path inside a shared folder", value->text);
    *(const char **)out = clean;
    return 0;
}

static int read_syscall(const struct json *value, void *out)
{
    if (json_read_text(value, out) < 0)
        return -1;
    return syscall_is_known(value->text)
               ? 0
               : json_fail(value, "no system call is named \"%s\"", value->text);
}

ADDING_LIST(add_texts, json_read_text)
ADDING_LIST(add_absolute_paths, json_read_path)
ADDING_LIST(add_inner_paths, read_inner_path)
ADDING_LIST(add_syscalls, read_syscall)

/* A command line is one value, so it replaces the old one. */
static int read_command(const struct json *value, void *out)
{
    *(strings *)out = (strings){0};
    return add_texts(value, out);
}

static int read_unprivileged_id(const struct json *value, void *out)
{
    if (json_read_id(value, out) < 0)
        return -1;
    return *(uint32_t *)out ? 0 : json_fail(value, "0 is root, which no sandbox runs as");
}

static int read_bounds(const struct json *value, void *out)
{
    const struct limit_type *type = &limit_types[limit_named(value->key)];
    struct bounds *bounds = out;
    const struct json_field fields[] = {
        FIELD("default", type->read, struct bounds, fallback),
        FIELD("max", type->read, struct bounds, max),
        type == &limit_types[LIMIT_TIMEOUT]
            ? (struct json_field)FIELD("idle", json_read_bool, struct bounds, idle)
            : (struct json_field){0},
        {0},
    };
    if (value->type != JSON_OBJECT)
        return json_fail(value, "expected an object such as {\"default\": ..., \"max\": ...}");
    bounds->idle &= !json_get(value, "default"); /* a new default is absolute unless it says so */
    if (json_read_strict(value, fields, bounds) < 0)
        return -1;
    JSON_EACH(member, value)
        bounds->max_given |= text_equal(member->key, "max");
    if (type->default_is_ceiling && !bounds->max_given)
        bounds->max = bounds->fallback;

    if (!bounds->fallback || !bounds->max)
        return json_fail(value, "a limit of 0 lets nothing run; null means no limit");
    if (bounds->fallback > bounds->max && json_get(value, "default"))
        return json_fail(value, "the default %s is above the max %s; raise max too",
                         type->format(bounds->fallback), type->format(bounds->max));
    if (bounds->fallback > bounds->max)
        bounds->fallback = bounds->max;
    return 0;
}

static int read_limits(const struct json *value, void *out)
{
    struct json_field fields[LIMIT_COUNT + 1] = {{0}};
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++)
        fields[limit] = (struct json_field){limit_types[limit].name, read_bounds,
                                            limit * sizeof(struct bounds), false};
    return json_read_strict(value, fields, out);
}

static int read_language(const struct json *value, struct language *language)
{
    static const struct json_field fields[] = {
        FIELD("command", read_command, struct language, command),
        FIELD("file", json_read_text, struct language, file),
        {0},
    };
    language->name = value->key;
    if (json_read_strict(value, fields, language) < 0)
        return -1;
    if (!language->command.count || !language->file || !*language->file ||
        strchr(language->file, '/'))
        return json_fail(value, "needs a command, and a file name with no slash");
    return 0;
}
static JSON_NAMED_READER(read_languages, language_list, read_language)

    const struct language *policy_language(language_list languages, const char *name)
{
    EACH(language, languages)
        if (text_equal(language->name, name))
            return language;
    return NULL;
}

static int read_protection(const struct json *value, void *out)
{
    return json_read_choice(value, protection_names) < 0 ? -1 : json_read_text(value, out);
}
ADDING_LIST(add_protections, read_protection)

static int read_optional_path(const struct json *value, void *out)
{
    *(const char **)out = NULL;
    return value->type == JSON_NULL ? 0 : json_read_path(value, out);
}

/* The loader has followed it already. */
static int skip_extends(const struct json *value, void *out)
{
    (void)value;
    (void)out;
    return 0;
}

SECTION(read_user, FIELD("uid", read_unprivileged_id, struct policy_user, uid),
        FIELD("gid", read_unprivileged_id, struct policy_user, gid))
SECTION(read_syscalls, FIELD("allow", add_syscalls, struct syscall_policy, allow),
        FIELD("deny", add_syscalls, struct syscall_policy, deny),
        FIELD("probes", add_syscalls, struct syscall_policy, probes))
SECTION(read_mounts, FIELD("allow", add_absolute_paths, struct mount_policy, allow),
        FIELD("protect", add_inner_paths, struct mount_policy, protect),
        FIELD("scratch", add_absolute_paths, struct mount_policy, scratch),
        FIELD("scratch_exec", json_read_bool, struct mount_policy, scratch_exec))
SECTION(read_hooks, WHOLE("allow", add_absolute_paths))
SECTION(read_sysctls, WHOLE("allow", add_texts))
SECTION(read_environment, WHOLE("drop_credentials", json_read_bool))
SECTION(read_wasm, WHOLE("engine", read_command))
SECTION(read_signatures, WHOLE("keys", add_texts))
SECTION(read_delegate, FIELD("path", read_optional_path, struct delegate, path),
        FIELD("args", read_command, struct delegate, args),
        FIELD("supplies", add_protections, struct delegate, supplies),
        FIELD("waive", add_protections, struct delegate, waive))

SECTION(read_document, WHOLE("extends", skip_extends),
        FIELD("harden", json_read_bool, struct policy, harden),
        FIELD("user", read_user, struct policy, user),
        FIELD("limits", read_limits, struct policy, limits),
        FIELD("syscalls", read_syscalls, struct policy, syscalls),
        FIELD("network", egress_settings_read, struct policy, network),
        FIELD("mounts", read_mounts, struct policy, mounts),
        FIELD("hooks", read_hooks, struct policy, hooks),
        FIELD("sysctls", read_sysctls, struct policy, sysctls),
        FIELD("environment", read_environment, struct policy, drop_credentials),
        FIELD("admission", admission_settings_read, struct policy, admission),
        FIELD("audit", audit_settings_read, struct policy, audit),
        FIELD("rules", rules_read, struct policy, rules),
        FIELD("masks", masks_read, struct policy, masks),
        FIELD("languages", read_languages, struct policy, languages),
        FIELD("wasm", read_wasm, struct policy, wasm_engine),
        FIELD("signatures", read_signatures, struct policy, signing_keys),
        FIELD("delegate", read_delegate, struct policy, delegate))

const char *const protection_names[] = {
    [PROTECTION_USER] = "non_root",
    [PROTECTION_ALLOWLIST] = "syscall_allowlist",
    [PROTECTION_ARGUMENTS] = "syscall_arguments",
    [PROTECTION_WATCHING] = "watching",
    NULL,
};

struct policy policy_blank(const char *name)
{
    enum {
        NOBODY = 65534
    };
    struct policy policy = {
        .name = name,
        .harden = true,
        .user = {NOBODY, NOBODY},
        .network = {.max_sent = UNLIMITED, .max_received = UNLIMITED},
        .admission = {UNLIMITED, UNLIMITED, UNLIMITED, 0},
        .audit = {.dir = SYSTEM_AUDIT_FOLDER, .retention_ms = UNLIMITED},
    };
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++)
        policy.limits[limit] = (struct bounds){.fallback = UNLIMITED, .max = UNLIMITED};
    return policy;
}

int policy_apply(const struct json *document, struct policy *policy)
{
    *LIST_ADD(&policy->documents) = document;
    return read_document(document, policy);
}

int policy_check(const struct policy *policy)
{
    EACH(key, policy->signing_keys)
        if (signature_check_key(*key) < 0)
            return fail_within("signatures.keys");
    EACH(rule, policy->rules)
        if (rule->syscall && !syscall_is_known(rule->syscall))
            return fail("rules.%s: no system call is named \"%s\"", rule->name, rule->syscall);
    return rules_check(policy->rules) < 0 ? -1 : masks_check(policy->masks);
}

bool policy_allows_call(const struct policy *policy, const char *name)
{
    return strings_contain(policy->syscalls.allow, name) &&
           !strings_contain(policy->syscalls.deny, name);
}
