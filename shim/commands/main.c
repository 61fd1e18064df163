/* The command line: global flags, then one command. Every failure is printed here, once. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/options.h"
#include "base/path.h"
#include "base/places.h"
#include "commands/commands.h"
#include "commands/failure.h"
#include "lib/kernel/filter.h"
#include "lib/kernel/terminal.h"

static const struct command_entry {
    const char *name;
    command *run;
    const char *usage, *summary;
} commands[] = {
    {"sandbox", command_sandbox,
     "[--json] [--timeout D] [--workspace DIR] [--input PATH[:DEST]] [--env NAME[=VALUE]]\n"
     "    [--session TEXT] [--rootfs DIR] [--keep SIZE] [--signature FILE] [--memory SIZE] [--cpus "
     "N]\n"
     "    [--pids N] [--output SIZE] [--disk SIZE] [--disk-rate SIZE] [--file-size SIZE]\n"
     "    [--open-files N] [--cpu-time D]  (-- COMMAND... | --lang NAME | --batch [--jobs N])",
     "run one command, with no engine and no image"},
    {"explain", command_explain, "[--json] BUNDLE",
     "show what the policy would change in a config, and why"},
    {"audit", command_audit, "list|show ID|stats|verify [--json] [OPTION...]", "read the log"},
    {"policy", command_policy, "show | check [NAME|FILE] | suggest ID",
     "print or check a policy, or see what a run needed"},
    {"restore", command_restore, "PATH...", "undo what a sweep did in a shared folder"},
    {"setup", command_setup, "docker|containerd|podman [--dry-run] [--remove] [--config FILE]",
     "register the runtime with an engine"},
    {"doctor", command_doctor, "", "check this host"},
    {"create", command_create, "[--bundle DIR] [--pid-file FILE] [--console-socket PATH] ID",
     "create a container"},
    {"start", command_start, "ID", "start a created container"},
    {"run", command_run, "[--bundle DIR] [--detach] [--keep] [--pid-file FILE] ID",
     "create, start, wait and delete"},
    {"exec", command_exec,
     "[--process FILE] [--detach] [--tty] [--user U[:G]] [--env N=V] [--cwd DIR] ID [COMMAND...]",
     "run another process in a container"},
    {"state", command_state, "ID", "print a container's state"},
    {"list", command_list, "[--format table|json] [--quiet]", "list containers"},
    {"ps", command_ps, "[--format table|json] ID", "list a container's processes"},
    {"events", command_events, "[--stats] [--interval D] ID", "print usage and OOM events"},
    {"kill", command_kill, "[--all] ID [SIGNAL]", "signal a container's process"},
    {"pause", command_pause, "ID", "freeze a container"},
    {"resume", command_resume, "ID", "thaw a container"},
    {"update", command_update,
     "[--resources FILE|-] [--memory SIZE] [--cpu-quota US] [--pids-limit N] ID",
     "change a container's limits"},
    {"delete", command_delete, "[--force] ID", "remove a container"},
    {"features", command_features, "", "print what this runtime supports"},
    {"spec", command_spec, "[--bundle DIR]", "write a starting config.json"},
};

static int print_help(void)
{
    puts("usage: agentsbx [--policy NAME|FILE] [--root DIR] [--log FILE] [--log-format text|json]\n"
         "                [--systemd-cgroup] COMMAND [--help]\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        printf("  %-9s %s\n", commands[i].name, commands[i].summary);
    return 0;
}

static int print_version(void)
{
    /* Docker reads the first two lines. */
    printf("agentsbx version %s\ncommit: v%s\nspec: %s\nlibseccomp: %s\n", AGENTSBX_VERSION,
           AGENTSBX_VERSION, OCI_VERSION, filter_library_version());
    return 0;
}

static int dispatch(const struct globals *globals, strings args)
{
    for (const struct command_entry *entry = commands; entry < commands + COUNT_OF(commands);
         entry++) {
        if (!text_equal(entry->name, args.items[0]))
            continue;
        if (entry->run == command_audit || !TEXT_IS_ONE_OF(args.items[1], "--help", "-h"))
            return entry->run(globals, args);
        printf("usage: agentsbx %s %s\n\n%s\n", entry->name, entry->usage, entry->summary);
        return 0;
    }
    if (text_equal(args.items[0], "checkpoint"))
        return fail("checkpoint is not supported");
    return text_equal(args.items[0], "help")
               ? print_help()
               : fail("unknown command %s; see agentsbx --help", args.items[0]);
}

static int run(const char *const *argv)
{
    struct globals globals = {.argv = argv};
    const char *cgroup_manager = NULL;
    const char *ignored;
    bool debug;
    bool help = false;
    bool version = false;
    const struct cli_option options[] = {
        {"policy", .text = &globals.policy},
        {"root", .text = &globals.root},
        {"log", .text = &engine_log.path},
        {"log-format", .text = &engine_log.format},
        {"systemd-cgroup", .flag = &globals.systemd_cgroup},
        {"cgroup-manager", .text = &cgroup_manager},
        {"rootless", .text = &ignored},
        {"criu", .text = &ignored},
        {"debug", .flag = &debug},
        {"help", 'h', .flag = &help},
        {"version", 'v', .flag = &version},
        {0},
    };
    strings args;
    if (options_parse(strings_from(argv), options, OPTIONS_FIRST, &args) < 0)
        return -1;
    if (help || version)
        return help ? print_help() : print_version();
    if (!args.count)
        return fail("a command is missing; see agentsbx --help");
    if (text_equal(cgroup_manager, "disabled"))
        return fail("--cgroup-manager disabled is not supported: the limits need a cgroup");

    globals.systemd_cgroup |= text_equal(cgroup_manager, "systemd");
    globals.root = path_clean(path_from(
        current_folder(), globals.root ? globals.root : path_from(runtime_folder(), "containers")));
    if (!globals.policy) /* containerd passes no arguments, so a link's name can choose */
        globals.policy = text_after(path_name(argv[0]), "agentsbx-");
    return dispatch(&globals, args);
}

/* Otherwise the first files opened would take the place of the standard streams. */
static int fill_standard_streams(void)
{
    for (int fd = 0; fd <= 2; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return fail_errno("open /dev/null");
    return 0;
}

int main(int argc, char **argv)
{
    signal(SIGCHLD, SIG_DFL); /* a caller that ignores it would leave us unable to wait */
    bool privileged_file = getuid() != geteuid() || getgid() != getegid();
    int code = argc < 1 || privileged_file   ? fail("agentsbx must not be setuid or setgid")
               : fill_standard_streams() < 0 ? -1
                                             : run((const char *const *)argv);
    if (code >= 0 && fflush(stdout) != 0)
        code = fail_errno("write the output");
    terminal_give_back();
    return code < 0 ? report_failure(1) : code;
}
