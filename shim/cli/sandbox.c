/* sandbox: one run, with no engine and no image. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/common.h"
#include "cli/failure.h"
#include "launch/self.h"
#include "sandbox/job.h"

static const char *flag_for(enum limit limit)
{
    char *name = arena_text(limit_types[limit].name);
    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';
    return name;
}

static int parse_job(strings args, struct job *job)
{
    strings env = {0};
    LIST(struct cli_option) options = {0};
    *LIST_ADD(&options) = (struct cli_option){"workspace", 'w', .text = &job->workspace};
    *LIST_ADD(&options) = (struct cli_option){"input", 'i', .list = &job->inputs};
    *LIST_ADD(&options) = (struct cli_option){"env", 'e', .list = &env};
    *LIST_ADD(&options) = (struct cli_option){"session", .text = &job->session};
    *LIST_ADD(&options) = (struct cli_option){"rootfs", .text = &job->rootfs};
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++)
        *LIST_ADD(&options) = (struct cli_option){flag_for(limit), .text = &job->limits[limit]};
    if (options_parse(args, options.items, OPTIONS_FIRST, &job->command) < 0)
        return -1;
    EACH(entry, env) {
        if (strchr(*entry, '='))
            strings_add(&job->env, *entry);
        else if (getenv(*entry))
            strings_add(&job->env, arena_format("%s=%s", *entry, getenv(*entry)));
    }
    job->terminal = isatty(0) && isatty(1) && isatty(2);
    return job->command.count ? 0 : fail("sandbox needs a command, as in: agentsbx sandbox -- id");
}

int command_sandbox(const struct globals *globals, strings args)
{
    struct job job = {0};
    struct policy policy;
    struct outcome outcome;
    if (parse_job(args, &job) < 0 || policy_load(globals->policy, &policy) < 0 ||
        self_protect(&policy, globals->argv) < 0 ||
        job_run(&job, job_new_id(), &policy, globals->root, NULL, &outcome) < 0)
        return report_failure(exit_code_for_failure(error_text()));
    return outcome.exit_code;
}
