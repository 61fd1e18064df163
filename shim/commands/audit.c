/* `agentsbx audit`: reading the log of the selected policy. */
#include <stdio.h>

#include "base/options.h"
#include "base/units.h"
#include "commands/commands.h"
#include "commands/report/moment.h"
#include "commands/report/report.h"
#include "decide/policy/policy.h"

static const char usage[] =
    "usage: agentsbx audit list [FILTER...] [--event E] [--reason R] [--failed]\n"
    "                           [-n|--tail N] [-f|--follow] [--json]\n"
    "       agentsbx audit show ID [--json]\n"
    "       agentsbx audit stats [FILTER...] [--json]\n"
    "       agentsbx audit verify [--head EARLIER_HEAD] [--json]\n"
    "\n"
    "Reads the audit log of the selected policy. An ID may be its beginning, or `last`.\n"
    "\n"
    "Filters:\n"
    "  --since T, --until T   90m or 7d ago, 2027-01-02 or 2027-01-02T15:04, in UTC\n"
    "  --id ID\n"
    "  --session S, --image I, --container C, --pod P, --namespace N\n";

struct filter_options {
    const char *since, *until;
    struct filter filter;
};

/* Those that choose whole runs, or a span of time. */
#define FILTER_OPTIONS(typed)                                             \
    {"since", .text = &(typed).since}, {"until", .text = &(typed).until}, \
        {"id", .text = &(typed).filter.id},                               \
        {"session", .text = &(typed).filter.owner[FIELD_SESSION]},        \
        {"image", .text = &(typed).filter.owner[FIELD_IMAGE]},            \
        {"container", .text = &(typed).filter.owner[FIELD_CONTAINER]},    \
        {"pod", .text = &(typed).filter.owner[FIELD_POD]},                \
    {                                                                     \
        "namespace", .text = &(typed).filter.owner[FIELD_NAMESPACE]       \
    }

static int parse_options_only(strings args, const struct cli_option *options)
{
    strings operands;
    if (options_parse(args, options, OPTIONS_ANYWHERE, &operands) < 0)
        return -1;
    if (operands.count)
        return fail("audit %s takes only options, not \"%s\"; see agentsbx audit --help",
                    args.items[0], operands.items[0]);
    return 0;
}

static int finish_filter(const char *dir, struct filter_options *typed)
{
    static const char *const reasons[] = {"exited", "signaled", "killed", "timeout", "oom",
                                          "output", "disk",     "policy", NULL};
    struct filter *filter = &typed->filter;
    if (typed->since && parse_moment(typed->since, &filter->since) < 0)
        return fail_within("--since");
    if (typed->until && parse_moment(typed->until, &filter->until) < 0)
        return fail_within("--until");
    filter->events = strings_split(strings_join(filter->events, ","), ", ");
    filter->reasons = strings_split(strings_join(filter->reasons, ","), ", ");
    EACH(reason, filter->reasons)
        if (!text_among(*reason, reasons))
            return fail("--reason: \"%s\" is not one of %s", *reason,
                        strings_join(strings_from(reasons), ", "));
    filter->whole_id = text_equal(filter->id, "last");
    if (filter->whole_id && !(filter->id = query_resolve_id(dir, filter->id)))
        return -1;
    return 0;
}

static int audit_list(const char *dir, strings args)
{
    struct filter_options typed = {0};
    struct list_options list = {.tail = UNLIMITED};
    const char *tail = NULL;
    const struct cli_option options[] = {
        FILTER_OPTIONS(typed),
        {"event", .list = &typed.filter.events},
        {"reason", .list = &typed.filter.reasons},
        {"failed", .flag = &typed.filter.failed},
        {"tail", 'n', .text = &tail},
        {"follow", 'f', .flag = &list.follow},
        {"json", .flag = &list.json},
        {0},
    };
    if (parse_options_only(args, options) < 0 || finish_filter(dir, &typed) < 0)
        return -1;
    if (tail && parse_count(tail, &list.tail) < 0)
        return fail_within("--tail");
    return report_list(dir, &typed.filter, &list);
}

static int audit_show(const char *dir, strings args)
{
    bool json = false;
    strings operands;
    const struct cli_option options[] = {{"json", .flag = &json}, {0}};
    if (options_parse(args, options, OPTIONS_ANYWHERE, &operands) < 0)
        return -1;
    if (operands.count != 1)
        return fail("audit show takes one id, the beginning of one, or `last`");
    return report_timeline(dir, operands.items[0], json);
}

static int audit_stats(const char *dir, strings args)
{
    struct filter_options typed = {0};
    bool json = false;
    const struct cli_option options[] = {FILTER_OPTIONS(typed), {"json", .flag = &json}, {0}};
    if (parse_options_only(args, options) < 0 || finish_filter(dir, &typed) < 0)
        return -1;
    return report_stats(dir, &typed.filter, json);
}

static int audit_verify(const char *dir, strings args)
{
    const char *head = NULL;
    bool json = false;
    const struct cli_option options[] = {{"head", .text = &head}, {"json", .flag = &json}, {0}};
    return parse_options_only(args, options) < 0 ? -1 : report_verify(dir, head, json);
}

int command_audit(const struct globals *globals, strings args)
{
    static const struct {
        const char *name;
        int (*run)(const char *dir, strings args);
    } verbs[] = {
        {"list", audit_list},
        {"show", audit_show},
        {"stats", audit_stats},
        {"verify", audit_verify},
    };
    if (strings_contain(args, "--help") || strings_contain(args, "-h"))
        return fputs(usage, stdout) < 0 ? fail_errno("write to standard output") : 0;
    for (size_t i = 0; args.count > 1 && i < COUNT_OF(verbs); i++) {
        struct policy policy;
        if (!text_equal(verbs[i].name, args.items[1]))
            continue;
        if (policy_load(globals->policy, &policy) < 0)
            return -1;
        return verbs[i].run(policy.audit.dir, (strings){args.items + 1, args.count - 1});
    }
    return fail("audit takes one of list, show, stats or verify; see agentsbx audit --help");
}
