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

static int check_reasons(strings given)
{
    strings known = strings_from(exit_reason_names);
    EACH(reason, given)
        if (!strings_contain(known, *reason))
            return fail("--reason: \"%s\" is not one of %s", *reason, strings_join(known, ", "));
    return 0;
}

/* `list` and `stats` choose records alike, but `stats` takes only whole runs or a span of time. */
static int audit_list_or_stats(const char *dir, strings args)
{
    struct record_filter filter = {0};
    struct list_options list = {.tail = UNLIMITED};
    const char *since = NULL;
    const char *until = NULL;
    const char *tail = NULL;
    bool stats = text_equal(args.items[0], "stats");
    const struct cli_option options[] = {
        {"since", .text = &since},
        {"until", .text = &until},
        {"id", .text = &filter.id},
        {"session", .text = &filter.owner[OWNER_SESSION]},
        {"image", .text = &filter.owner[OWNER_IMAGE]},
        {"container", .text = &filter.owner[OWNER_CONTAINER]},
        {"pod", .text = &filter.owner[OWNER_POD]},
        {"namespace", .text = &filter.owner[OWNER_NAMESPACE]},
        {"json", .flag = &list.json},
        {stats ? NULL : "event", .list = &filter.events}, /* no name ends the table */
        {"reason", .list = &filter.reasons},
        {"failed", .flag = &filter.failed},
        {"tail", 'n', .text = &tail},
        {"follow", 'f', .flag = &list.follow},
        {0},
    };
    if (parse_options_only(args, options) < 0)
        return -1;
    if (since && parse_moment(since, &filter.since) < 0)
        return fail_within("--since");
    if (until && parse_moment(until, &filter.until) < 0)
        return fail_within("--until");
    if (tail && parse_count(tail, &list.tail) < 0)
        return fail_within("--tail");
    filter.events = strings_split(strings_join(filter.events, ","), ", ");
    filter.reasons = strings_split(strings_join(filter.reasons, ","), ", ");
    filter.whole_id = text_equal(filter.id, "last");
    if (check_reasons(filter.reasons) < 0 ||
        (filter.whole_id && !(filter.id = query_resolve_id(dir, filter.id))))
        return -1;
    return stats ? report_stats(dir, &filter, list.json) : report_list(dir, &filter, &list);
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
        {"list", audit_list_or_stats},
        {"show", audit_show},
        {"stats", audit_list_or_stats},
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
