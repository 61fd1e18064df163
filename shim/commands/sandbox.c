/* sandbox: one run or a batch, with no engine and no image. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/units.h"
#include "commands/common.h"
#include "commands/failure.h"
#include "commands/sandbox/apparmor.h"
#include "commands/sandbox/batch.h"
#include "commands/sandbox/capture.h"
#include "commands/sandbox/interrupt.h"
#include "commands/sandbox/job_line.h"
#include "commands/sandbox/script.h"
#include "commands/sandbox/typeahead.h"
#include "decide/host/host.h"
#include "launch/self.h"
#include "lib/kernel/terminal.h"

enum {
    DEFAULT_KEEP_BYTES = 1 << 20,
    DEFAULT_KEEP_FILES_BYTES = 8 << 20,
    MAX_SIGNATURE_BYTES = 16 << 10,
};

struct sandbox_order {
    struct job job;
    bool json, batch;
    unsigned at_once; /* 0 for one a core */
    const char *signature_file;
};

static const char *flag_for(enum limit limit)
{
    char *name = arena_text(limit_types[limit].name);
    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';
    return name;
}

static int check_limits(const struct job *job)
{
    uint64_t value;
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++)
        if (job->limits[limit] && !text_equal(job->limits[limit], "unlimited") &&
            limit_types[limit].parse(job->limits[limit], &value) < 0)
            return fail_within("--%s", flag_for(limit));
    return 0;
}

static int add_env(struct job *job, strings entries)
{
    EACH(entry, entries) {
        if (!strcspn(*entry, "="))
            return fail("--env needs NAME or NAME=VALUE");
        if (strchr(*entry, '='))
            strings_add(&job->env, *entry);
        else if (getenv(*entry))
            strings_add(&job->env, arena_format("%s=%s", *entry, getenv(*entry)));
    }
    return 0;
}

static int check_order(const struct sandbox_order *order, const char *keep, const char *jobs)
{
    const struct job *job = &order->job;
    if (strings_contain(job->workspaces, "") || text_equal(job->rootfs, ""))
        return fail("--workspace and --rootfs need a folder");
    if (keep && !order->json && !order->batch)
        return fail("--keep goes with --json or --batch; --output limits what a command prints");
    if (jobs && !order->batch)
        return fail("--jobs goes with --batch");
    if (jobs && (!order->at_once || order->at_once > BATCH_MAX_JOBS))
        return fail("--jobs takes a number from 1 to %d", BATCH_MAX_JOBS);
    if (order->batch && job->command.count)
        return fail("--batch takes no command; it reads jobs from standard input");
    if (!order->batch && !job->language && !job->command.count)
        return fail("sandbox needs a command or --lang, as in: agentsbx sandbox -- id");
    return check_limits(job);
}

static int parse_order(strings args, struct sandbox_order *order)
{
    struct job *job = &order->job;
    strings env = {0};
    const char *keep = NULL;
    const char *jobs = NULL;
    struct cli_option options[] = {
        [LIMIT_COUNT] = {"workspace", 'w', .list = &job->workspaces},
        {"input", 'i', .list = &job->inputs},
        {"env", 'e', .list = &env},
        {"session", .text = &job->session},
        {"rootfs", .text = &job->rootfs},
        {"lang", .text = &job->language},
        {"signature", .text = &order->signature_file},
        {"json", .flag = &order->json},
        {"keep", .text = &keep},
        {"batch", .flag = &order->batch},
        {"jobs", .text = &jobs},
        {0},
    };
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++)
        options[limit] = (struct cli_option){flag_for(limit), .text = &job->limits[limit]};
    if (options_parse(args, options, OPTIONS_FIRST, &job->command) < 0) {
        /* A program that asked for JSON gets it, wherever the mistake was. */
        for (size_t i = 0; i < args.count && !text_equal(args.items[i], "--"); i++)
            order->json |= text_equal(args.items[i], "--json");
        return -1;
    }
    if (keep && (parse_size(keep, &job->keep) < 0 || job_check_kept_size(job->keep) < 0))
        return fail_within("--keep");
    if (parse_number_option("--jobs", jobs, &order->at_once) < 0 || add_env(job, env) < 0)
        return -1;
    job->terminal = !order->json && !order->batch && isatty(0) && isatty(1) && isatty(2);
    return check_order(order, keep, jobs);
}

static int keep_text(const struct buffer *bytes, const char **out)
{
    *out = arena_copy(bytes->data, bytes->size);
    return strlen(*out) == bytes->size ? 0 : fail("holds a NUL byte; it must be text, as UTF-8 is");
}

static int read_signature(const char *path, const char **out)
{
    AUTO_BUFFER struct buffer text = {0};
    if (path &&
        (read_file(AT_FDCWD, path, MAX_SIGNATURE_BYTES, &text) < 0 || keep_text(&text, out) < 0))
        return fail_within("--signature");
    return 0;
}

static int read_code(const char **out)
{
    AUTO_BUFFER struct buffer code = {0};
    if (read_all(STDIN_FILENO, JOB_MAX_CODE_BYTES, &code) < 0 || keep_text(&code, out) < 0)
        return fail_within("the code on standard input");
    return 0;
}

static int prepare(const struct globals *globals, strings args, struct sandbox_order *order,
                   struct runner *runner)
{
    struct policy *policy = NEW(struct policy);
    struct job *job = &order->job;
    /* Nothing is read before self_protect, which may start the command again. */
    if (parse_order(args, order) < 0 || policy_load(globals->policy, policy) < 0 ||
        self_protect(policy_forbids_root(policy), globals->argv) < 0 ||
        runner_prepare(policy, globals->root, runner) < 0 ||
        (job->language && !script_language(policy, job->language)) ||
        read_signature(order->signature_file, &job->signature) < 0)
        return -1;
    return job->language && !order->batch ? read_code(&job->code) : 0;
}

static int print_result(struct result *result, const struct runner *runner)
{
    struct json_output output;
    struct json_writer *json = output_begin(&output, false);
    json_open_object(json, NULL);
    result_write(json, result, runner);
    json_close_object(json);
    result_free(result);
    /* The sandbox is gone, so a signal may end this process again, as when no one reads. */
    interrupts_release();
    return output_end(&output) < 0 ? -1 : result->outcome.exit_code;
}

static int run(const struct globals *globals, strings args)
{
    struct sandbox_order order = {
        .job = {.keep = DEFAULT_KEEP_BYTES, .keep_files = DEFAULT_KEEP_FILES_BYTES}};
    struct runner runner = {.without_cgroup = geteuid() != 0};
    struct result result = {0};
    if (prepare(globals, args, &order, &runner) < 0) {
        if (!order.json || order.batch)
            return -1;
        result_set_failure(&result);
        return print_result(&result, &runner);
    }
    if (order.batch) {
        unsigned cores = host_survey(globals->root)->cpu_count;
        unsigned most = cores < BATCH_MAX_JOBS ? cores : BATCH_MAX_JOBS;
        return batch_run(&order.job, &runner, order.at_once ? order.at_once : most);
    }
    if (!order.json)
        return job_run(&order.job, &runner, &result.outcome) < 0 ? -1 : result.outcome.exit_code;
    capture_job(&order.job, &runner, &result);
    return print_result(&result, &runner);
}

int command_sandbox(const struct globals *globals, strings args)
{
    apparmor_enter_profile(globals->argv);
    int code = run(globals, args);
    terminal_give_back();
    typeahead_put_back(STDIN_FILENO);
    return code < 0 ? report_failure(error_exit_code(125)) : code;
}
