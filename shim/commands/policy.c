/* explain and policy: looking at a policy without running anything. */
#include <stdio.h>

#include "base/path.h"
#include "commands/common.h"
#include "commands/report/suggest.h"
#include "decide/host/host.h"
#include "lib/kernel/filter.h"
#include "monitor/records.h"
#include "workers/streams/examine.h"

static int print_changes(const struct plan *plan, bool json)
{
    if (json) {
        struct json_output output;
        json_open_object(output_begin(&output, true), NULL);
        json_put_text(&output.writer, "policy", plan->request.policy->name);
        record_put_process(&output.writer, plan, &plan->main);
        json_close_object(&output.writer);
        return output_end(&output);
    }
    AUTO_BUFFER struct buffer text = {0};
    EACH(change, plan->main.verdict.changes) {
        buffer_add_escaped(&text, arena_format("%s: %s -> %s (%s)", change->field, change->from,
                                               change->to, change->why));
        buffer_add_text(&text, "\n");
    }
    fputs(text.size ? text.data : "The policy changes nothing.\n", stdout);
    return 0;
}

static void note_objection(void *objection, const struct rule *rule, enum rule_place place)
{
    const char **first = objection;
    *first = *first ? *first : rule_objection(rule, place, false);
}

/* What the stream worker would find in the command line. A script is not there to be read yet. */
static int check_code(const struct plan *plan)
{
    const char *objection = NULL;
    struct examiner examiner = {plan->request.policy, &plan->main, note_objection, &objection};
    if (examine_code(&examiner, (const int[EXAMINED_FDS]){-1, -1, -1}, &(struct code_facts){0}) < 0)
        return -1;
    return objection ? fail("%s", objection) : 0;
}

int command_explain(const struct globals *globals, strings args)
{
    bool json = false;
    const struct cli_option options[] = {{"json", .flag = &json}, {0}};
    strings operands;
    if (options_parse(args, options, OPTIONS_ANYWHERE, &operands) < 0)
        return -1;
    if (operands.count != 1)
        return fail("explain takes one bundle: a folder with a config.json");

    struct policy policy;
    struct spec spec;
    const struct plan *plan;
    const char *bundle = path_clean(path_from(current_folder(), operands.items[0]));
    /* Engines name the bundle after the container, and its own files are known by that id. */
    struct request request = {path_name(bundle), bundle, &spec, &policy,
                              .host = host_survey_assuming_files(globals->root)};
    if (policy_load(globals->policy, &policy) < 0 || spec_load(bundle, &spec) < 0 ||
        !harden(&request, &plan) || check_code(plan) < 0)
        return -1;
    return print_changes(plan, json);
}

static int check(const struct policy *policy)
{
    struct syscall_plan syscalls = {0};
    struct filter filter;
    if (policy_check(policy) < 0 || plan_syscalls(policy, &syscalls) < 0 ||
        filter_compile(&syscalls, &filter) < 0)
        return fail_within("policy %s", policy->name);
    size_t allowed = 0;
    EACH(name, policy->syscalls.allow)
        allowed += syscall_number(*name) >= 0 && !strings_contain(policy->syscalls.deny, *name) &&
                   !text_among(*name, name + 1);

    AUTO_BUFFER struct buffer name = {0};
    buffer_add_escaped(&name, policy->name);
    if (policy->harden)
        printf("%s: ok, %zu system calls allowed\n", name.data, allowed);
    else
        printf("%s: ok, but it hardens nothing\n", name.data);
    return 0;
}

int command_policy(const struct globals *globals, strings args)
{
    bool json = false;
    const struct cli_option options[] = {{"json", .flag = &json}, {0}};
    strings operands;
    if (options_parse(args, options, OPTIONS_ANYWHERE, &operands) < 0)
        return -1;
    const char *verb = operands.count ? operands.items[0] : NULL;
    const char *operand = operands.count ? operands.items[1] : NULL;
    bool suggest = text_equal(verb, "suggest");
    if (operands.count > 2 || (suggest ? !operand : !TEXT_IS_ONE_OF(verb, "show", "check")))
        return fail("usage: agentsbx policy show [NAME|FILE] | check [NAME|FILE] | suggest ID");

    struct policy policy;
    if (policy_load(operand && !suggest ? operand : globals->policy, &policy) < 0)
        return -1;
    if (suggest)
        return suggest_policy(&policy, operand, json);
    if (text_equal(verb, "check"))
        return check(&policy);
    struct json_output output;
    policy_write(output_begin(&output, true), &policy);
    return output_end(&output);
}
