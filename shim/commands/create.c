/* create, start and run: config -> typed spec -> hardened spec -> running sandbox. */
#include <unistd.h>

#include "base/path.h"
#include "commands/attach.h"
#include "commands/common.h"
#include "decide/host/host.h"
#include "launch/sandbox.h"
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

static int read_request(struct create_flags *flags, struct request *request, struct spec *spec)
{
    unsigned preserved = 0;
    if (geteuid() != 0)
        return fail("containers need root; without it, use `agentsbx sandbox`");
    if (parse_number_option("--preserve-fds", flags->preserve_fds, &preserved) < 0 ||
        spec_load(flags->bundle, spec) < 0)
        return -1;
    if (spec->process.terminal && !flags->console_socket && !flags->launch.attached)
        return fail(
            "a process with a terminal needs --console-socket, unless it runs in the foreground");
    request->preserved_fds = preserved;
    return attach_streams(spec->process.terminal, flags->console_socket, preserved,
                          &flags->launch.streams);
}

static int create(const struct globals *globals, struct create_flags *flags,
                  struct sandbox_handle *out)
{
    struct policy *policy = NEW(struct policy);
    struct spec *spec = NEW(struct spec);
    if (policy_load(globals->policy, policy) < 0 ||
        self_protect(policy_forbids_root(policy), globals->argv) < 0)
        return -1;
    struct request request = {flags->id, flags->bundle, spec, policy,
                              .host = host_survey(globals->root)};
    if (read_request(flags, &request, spec) < 0) {
        record_unread_request(&request);
        return -1;
    }
    if (sandbox_create(&request, &flags->launch, out) < 0)
        return -1;
    return write_pid_file(flags->pid_file, out->state.init.pid) < 0 ? sandbox_abandon(out) : 0;
}

int command_create(const struct globals *globals, strings args)
{
    struct create_flags flags;
    struct sandbox_handle sandbox;
    return parse_flags(globals, args, &flags) < 0 ? -1 : create(globals, &flags, &sandbox);
}

int command_start(const struct globals *globals, strings args)
{
    struct sandbox_handle sandbox = {.link = -1};
    return parse_container(globals, args, NULL, &sandbox.state) < 0 ? -1 : sandbox_start(&sandbox);
}

int command_run(const struct globals *globals, strings args)
{
    struct create_flags flags;
    struct sandbox_handle sandbox;
    struct outcome outcome;
    if (parse_flags(globals, args, &flags) < 0)
        return -1;
    flags.launch.attached = !flags.detach;
    flags.launch.ephemeral = !flags.detach && !flags.keep;
    if (create(globals, &flags, &sandbox) < 0)
        return -1;
    if (sandbox_start(&sandbox) < 0)
        return sandbox_abandon(&sandbox);
    if (flags.detach)
        return 0;
    if (sandbox_wait(sandbox.link, (struct loop){0}, true, &outcome) < 0)
        return sandbox_abandon(&sandbox);
    return sandbox_finish(&sandbox, !flags.keep) < 0 ? -1 : outcome.exit_code;
}
