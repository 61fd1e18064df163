/* A typed policy as text, to compare two without trusting policy_write. */
#pragma once

#include <inttypes.h>

#include "decide/policy/policy.h"

static inline void add_set(struct buffer *out, strings list)
{
    strings seen = {0};
    EACH(item, list)
        if (!strings_contain(seen, *item))
            strings_add(&seen, *item);
    buffer_format(out, "[%s]\n", strings_join(seen, "|"));
}

static inline void add_named_entries(struct buffer *out, const struct policy *policy)
{
    EACH(rule, policy->rules)
        buffer_format(out, "rule %s %d %s [%s] %s %d\n", rule->name, rule->action,
                      rule->pattern ?: "-", strings_join(rule->keywords, "|"), rule->syscall ?: "-",
                      rule->network);
    EACH(mask, policy->masks)
        buffer_format(out, "mask %s %s [%s] %d %d\n", mask->name, mask->pattern ?: "-",
                      strings_join(mask->keywords, "|"), mask->luhn, mask->in_output);
    EACH(language, policy->languages)
        buffer_format(out, "language %s [%s] %s\n", language->name,
                      strings_join(language->command, "|"), language->file);
}

static inline const char *policy_text(const struct policy *policy)
{
    AUTO_BUFFER struct buffer out = {0};
    const uint64_t numbers[] = {
        policy->harden,
        policy->user.uid,
        policy->user.gid,
        policy->network.max_sent,
        policy->network.max_received,
        policy->mounts.scratch_exec,
        policy->drop_credentials,
        policy->admission.max_running,
        policy->admission.starts_per_minute,
        policy->admission.seconds_per_day,
        policy->admission.wait_ms,
        policy->audit.syslog,
        policy->audit.retention_ms,
        policy->audit.output_tail,
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        buffer_format(&out, "%" PRIu64 " ", numbers[i]);
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        buffer_format(&out, "%s %" PRIu64 " %" PRIu64 "\n", limit_types[i].name,
                      policy->limits[i].fallback, policy->limits[i].max);
    const strings sets[] = {
        policy->syscalls.allow, policy->syscalls.deny,     policy->syscalls.probes,
        policy->network.allow,  policy->mounts.allow,      policy->mounts.protect,
        policy->hooks,          policy->sysctls,           policy->signing_keys,
        policy->delegate.waive, policy->delegate.supplies,
    };
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        add_set(&out, sets[i]);
    buffer_format(&out, "%s [%s] %s [%s]\n", policy->audit.dir,
                  strings_join(policy->wasm_engine, "|"), policy->delegate.path ?: "-",
                  strings_join(policy->delegate.args, "|"));
    add_named_entries(&out, policy);
    return arena_text(out.data);
}

/* What `policy show` prints. */
static inline const char *policy_shown(const struct policy *policy)
{
    AUTO_BUFFER struct buffer text = {0};
    struct json_writer writer;
    json_begin(&writer, &text, true);
    policy_write(&writer, policy);
    json_end(&writer);
    return arena_text(text.data);
}
