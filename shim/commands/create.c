/* create, start and run: config -> typed spec -> hardened spec -> running sandbox. */
#include <unistd.h>

#include "base/path.h"
#include "commands/common.h"
#include "decide/host/host.h"
#include "launch/attach.h"
#include "launch/init/hooks.h"
#include "launch/launch.h"
#include "launch/self.h"
#include "monitor/records.h"

struct create_flags {
    const char *id, *bundle, *pid_file, *console_socket, *preserve_fds;
    bool detach, keep;
    struct launch_options launch;
};

static int parse_flags(const struct globals *globals, strings args, struct create_flags *flags)
{
    bool no_subreaper;
    *flags = (struct create_flags){.bundle = ".", .launch.state_root = globals->root};
    flags->launch.cgroup_driver = globals->systemd_cgroup ? CGROUP_SYSTEMD : CGROUP_FILES;
    const struct cli_option options[] = {
        {"bundle", 'b', .text = &flags->bundle},
        {"pid-file", .text = &flags->pid_file},
        {"console-socket", .text = &flags->console_socket},
        {"preserve-fds", .text = &flags->preserve_fds},
        {"no-pivot", .flag = &flags->launch.no_pivot},
        {"no-new-keyring", .flag = &flags->launch.no_new_keyring},
        {"no-subreaper", .flag = &no_subreaper},
        {"detach", 'd', .flag = &flags->detach},
        {"keep", .flag = &flags->keep},
        {0},
    };
    if (parse_id(args, options, &flags->id) < 0)
        return -1;
    flags->bundle = path_clean(path_from(current_folder(), flags->bundle));
    return 0;
}

static int plan_launch(struct create_flags *flags, struct request *request, struct spec *spec,
                       struct hardened *plan)
{
    unsigned preserved = 0;
    *plan = (struct hardened){.request = *request};
    if (geteuid() != 0)
        return fail("containers need root; without it, use `agentsbx sandbox`");
    if (parse_number_option("--preserve-fds", flags->preserve_fds, &preserved) < 0 ||
        spec_load(flags->bundle, spec) < 0)
        return -1;
    if (spec->process.terminal && !flags->console_socket && !flags->launch.attached)
        return fail(
            "a process with a terminal needs --console-socket, unless it runs in the foreground");
    if (attach_streams(spec->process.terminal, flags->console_socket, preserved,
                       &flags->launch.streams) < 0)
        return -1;
    return harden(request, plan);
}

static int create(const struct globals *globals, struct create_flags *flags, struct launched *out)
{
    struct policy *policy = NEW(struct policy);
    struct spec *spec = NEW(struct spec);
    struct hardened *plan = NEW(struct hardened);
    if (policy_load(globals->policy, policy) < 0 || self_protect(policy, globals->argv) < 0)
        return -1;
    struct request request = {flags->id, flags->bundle, spec, policy, host_survey(globals->root),
                              false};
    if (plan_launch(flags, &request, spec, plan) < 0) {
        record_refusal(plan, &plan->main);
        return -1;
    }
    if (launch(plan, &flags->launch, out) < 0)
        return -1;
    return write_pid_file(flags->pid_file, out->state.init.pid) < 0 ? launch_abandon(out) : 0;
}

int command_create(const struct globals *globals, strings args)
{
    struct create_flags flags;
    struct launched sandbox;
    return parse_flags(globals, args, &flags) < 0 ? -1 : create(globals, &flags, &sandbox);
}

static int run_prestart_hooks(struct state *state)
{
    if (!state->prestart.count || state_status(state) != STATUS_CREATED ||
        hooks_run(state->prestart, HOOK_PRESTART, state, STATUS_CREATED) == 0)
        return 0;
    KEEP_FAILURE;
    if (state_lock(state) == 0)
        teardown(state);
    return -1;
}

static int start(struct state *state)
{
    if (run_prestart_hooks(state) < 0)
        return -1;
    if (control_ask(state->dir, CONTROL_START, NULL, 0, NULL, 0, NULL) < 0)
        return -1;
    EACH(hook, state->poststart)
        if (hooks_run((hook_list){hook, 1}, HOOK_POSTSTART, state, STATUS_RUNNING) < 0)
            print_notice(error_text());
    return 0;
}

int command_start(const struct globals *globals, strings args)
{
    struct state state;
    return parse_container(globals, args, NULL, &state) < 0 ? -1 : start(&state);
}

int command_run(const struct globals *globals, strings args)
{
    struct create_flags flags;
    struct launched sandbox;
    struct outcome outcome;
    if (parse_flags(globals, args, &flags) < 0)
        return -1;
    flags.launch.attached = !flags.detach;
    flags.launch.ephemeral = !flags.detach && !flags.keep;
    if (create(globals, &flags, &sandbox) < 0)
        return -1;
    if (start(&sandbox.state) < 0)
        return launch_abandon(&sandbox);
    if (flags.detach)
        return 0;
    if (attach_wait(sandbox.link, &outcome) < 0)
        return launch_abandon(&sandbox);
    return launch_finish(&sandbox, !flags.keep) < 0 ? -1 : outcome.exit_code;
}
