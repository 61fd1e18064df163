#include "commands/report/suggest.h"

#include "base/columns.h"
#include "commands/report/needs.h"
#include "commands/report/print.h"

static void put_limit(struct json_writer *writer, const struct needs *needs, enum limit limit)
{
    const struct limit_type *type = &limit_types[limit];
    const struct bounds *raised = &needs->raised[limit];
    json_put_text(writer, "default", raised->fallback ? type->format(raised->fallback) : NULL);
    json_put_text(writer, "max", raised->max ? type->format(raised->max) : NULL);
    if (raised->idle)
        json_put_bool(writer, "idle", true);
}

static void put_need(struct json_writer *writer, const struct needs *needs, const struct need *need)
{
    if (need_keys[need->kind].list) {
        json_put_text(writer, NULL, need->name);
        return;
    }
    json_open_object(writer, need->name);
    if (need->kind == NEED_RULE)
        json_put_text(writer, "action", "flag");
    else
        put_limit(writer, needs, limit_named(need->name));
    json_close_object(writer);
}

/* `section` is the one that is open, or NULL. */
static void put_kind(struct json_writer *writer, const struct needs *needs, enum need_kind kind,
                     const char **section)
{
    const struct need_key *key = &need_keys[kind];
    bool opened = false;
    EACH(need, needs->list) {
        if (need->kind != kind)
            continue;
        if (*section && !text_equal(*section, key->section))
            json_close_object(writer);
        if (!text_equal(*section, key->section))
            json_open_object(writer, key->section);
        *section = key->section;
        if (!opened && key->list)
            json_open_array(writer, key->list);
        opened = true;
        put_need(writer, needs, need);
    }
    if (opened && key->list)
        json_close_array(writer);
}

static void put_overlay(struct json_writer *writer, const char *key, const struct policy *policy,
                        const struct needs *needs)
{
    const char *section = NULL;
    json_open_object(writer, key);
    json_put_text(writer, "extends", policy->name);
    for (enum need_kind kind = 0; kind < NEED_NOTHING; kind++)
        put_kind(writer, needs, kind, &section);
    if (section)
        json_close_object(writer);
    json_close_object(writer);
}

static const char *key_of(const struct need *need)
{
    if (need->kind == NEED_NOTHING)
        return NULL;
    const struct need_key *key = &need_keys[need->kind];
    return key->list ? arena_format("%s.%s", key->section, key->list) : key->section;
}

static void put_remarks(struct json_writer *writer, const struct needs *needs, bool lifted)
{
    json_open_array(writer, lifted ? "changes" : "not_lifted");
    EACH(need, needs->list) {
        if (lifted != (need->kind != NEED_NOTHING))
            continue;
        json_open_object(writer, NULL);
        json_put_text(writer, "key", key_of(need));
        json_put_text(writer, "name", need->name);
        json_put_text(writer, "why", need->why);
        json_put_text(writer, "danger", need->danger);
        json_close_object(writer);
    }
    json_close_array(writer);
}

/* Line breaks are escaped, so logged text cannot end a comment. */
static void print_comments(const struct needs *needs)
{
    const char *id = short_id(needs->id);
    if (needs->list.count)
        print_escaped_line(
            arena_format("// What run %s needed. Its code chose these: read each one.", id));
    else if (needs->failed)
        print_escaped_line(
            arena_format("// Run %s failed, and the log shows no cause. A program can hide "
                         "that it needed root or a read-only place; `agentsbx audit show "
                         "%s` lists what the policy changed.",
                         id, id));
    else
        print_escaped_line(arena_format("// The policy did not stop run %s.", id));
    EACH(need, needs->list) {
        const char *key = key_of(need);
        print_escaped_line(
            arena_format("// %s %s: %s", key ? key : "Not lifted:", need->name, need->why));
        if (need->danger)
            print_escaped_line(arena_format("//     DANGEROUS: %s", need->danger));
    }
}

int suggest_policy(const struct policy *policy, const char *id, bool json)
{
    struct needs needs;
    if (needs_find(policy, id, &needs) < 0)
        return -1;
    struct buffer text = {0};
    struct json_writer writer;
    json_begin(&writer, &text, true);
    if (json) {
        json_open_object(&writer, NULL);
        json_put_text(&writer, "id", needs.id);
        put_overlay(&writer, "overlay", policy, &needs);
        put_remarks(&writer, &needs, true);
        put_remarks(&writer, &needs, false);
        json_close_object(&writer);
    } else {
        print_comments(&needs);
        put_overlay(&writer, NULL, policy, &needs);
    }
    print_json_from(&writer);
    return print_finish();
}
