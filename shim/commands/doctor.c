/* `doctor`: checks the host, and says how to mend what fails. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/library.h"
#include "base/options.h"
#include "base/path.h"
#include "commands/commands.h"
#include "commands/setup/config_file.h"
#include "commands/setup/programs.h"
#include "decide/policy/policy.h"
#include "lib/audit/folder.h"
#include "lib/cgroup/hierarchies.h"
#include "lib/kernel/mounts.h"
#include "lib/kernel/namespaces.h"

enum grade {
    GOOD,
    NOTE,
    BAD,
};

struct doctor {
    const struct globals *globals;
    struct policy policy;
    unsigned failures;
};

static void report(struct doctor *doctor, enum grade grade, const char *subject,
                   const char *finding, const char *remedy)
{
    static const char *const labels[] = {[GOOD] = "ok", [NOTE] = "note", [BAD] = "FAIL"};
    AUTO_BUFFER struct buffer text = {0};
    buffer_format(&text, "%-5s %-11s", labels[grade], subject);
    buffer_add_escaped(&text, finding);
    if (grade != GOOD && remedy) {
        buffer_format(&text, "\n%17sfix: ", "");
        buffer_add_escaped(&text, remedy);
    }
    puts(text.data);
    doctor->failures += grade == BAD;
}

static strings words_in(const char *path)
{
    const char *text = read_file_text(AT_FDCWD, path, 4096);
    return strings_split(text ? text : "", " \n");
}

static void check_kernel(struct doctor *doctor)
{
    struct utsname host = {0};
    uname(&host);
    const char *found = arena_format("Linux %s on %s", host.release, host.machine);
    if (strverscmp(host.release, "5.15") < 0)
        report(doctor, BAD, "kernel", found, "boot Linux 5.15 or later");
    else if (!strings_contain(words_in("/proc/sys/kernel/seccomp/actions_avail"), "user_notif"))
        report(doctor, BAD, "kernel", "seccomp filters are not available",
               "boot a kernel built with CONFIG_SECCOMP_FILTER");
    else
        report(doctor, GOOD, "kernel", found, NULL);
}

static void check_cgroups(struct doctor *doctor)
{
    hierarchies mounted = {0};
    strings controllers = {0};
    strings missing = {0};
    bool v1 = false;
    (void)hierarchies_find(&mounted);
    EACH(tree, mounted) {
        v1 |= tree->controllers != NULL;
        strings_extend(&controllers, tree->controllers
                                         ? strings_split(tree->controllers, ",")
                                         : words_in(path_from(tree->mount, "cgroup.controllers")));
    }
    strings needed = v1 ? STRINGS("cpu", "memory", "pids", "devices", "freezer")
                        : STRINGS("cpu", "memory", "pids");
    EACH(name, needed)
        if (!strings_contain(controllers, *name))
            strings_add(&missing, *name);
    if (missing.count)
        report(doctor, geteuid() ? NOTE : BAD, "cgroups",
               arena_format("missing controllers: %s", strings_join(missing, ", ")),
               "mount /sys/fs/cgroup, and take any cgroup_disable= off the kernel's command line");
    else
        report(doctor, GOOD, "cgroups",
               arena_format("v%d with %s", v1 ? 1 : 2, strings_join(needed, ", ")), NULL);
}

/* Engines keep images on overlayfs, so this maps one that is made of any two folders. */
static bool can_map_overlay(int user_namespace)
{
    AUTO_CLOSE int overlay = mount_new("overlay", "overlay", STRINGS("lowerdir=/etc:/usr"), 0);
    return overlay >= 0 && mount_map_ids(overlay, user_namespace, false) == 0;
}

static void check_allowances(struct doctor *doctor)
{
    static const char by_uid[] = "pipe buffers, epoll watches and descriptors in flight";
    if (geteuid() != 0) {
        report(doctor, NOTE, "neighbours",
               arena_format("without root, sandboxes share this user's allowance of %s, and each "
                            "may take a quarter of its inotify instances and timers",
                            by_uid),
               NULL);
        return;
    }
    int users = namespace_for_own_uids(&(struct own_uids){0}, (struct id_maps){0});
    if (users < 0)
        report(doctor, NOTE, "neighbours",
               "with no user namespaces, sandboxes of one uid share all its allowances",
               "set the sysctl user.max_user_namespaces above 0");
    else if (!can_map_overlay(users))
        report(doctor, NOTE, "neighbours",
               arena_format("this kernel cannot id-map overlayfs, so containers of one uid share "
                            "its allowance of %s",
                            by_uid),
               "boot a kernel that can, such as Linux 7.3");
    else
        report(doctor, GOOD, "neighbours", "each sandbox has per-user allowances of its own", NULL);
}

static void check_libraries(struct doctor *doctor)
{
    static const char *const libraries[][2] = {
        {"libsodium.so.23", "libsodium23"},
        {"libhttp_parser.so.2.9", "libhttp-parser2.9"},
        {"libsystemd.so.0", "libsystemd0"},
    };
    strings missing = {0};
    for (size_t i = 0; i < COUNT_OF(libraries); i++)
        if (library_load(libraries[i][0], NULL, 0) < 0)
            strings_add(&missing, libraries[i][1]);
    report(doctor, missing.count ? BAD : GOOD, "libraries",
           missing.count ? "some that runs load on demand are missing" : "all present",
           arena_format("sudo apt install %s", strings_join(missing, " ")));
}

static bool check_policy(struct doctor *doctor)
{
    struct policy *policy = &doctor->policy;
    if (policy_load(doctor->globals->policy, policy) < 0 || rules_check(policy->rules) < 0 ||
        masks_check(policy->masks) < 0) {
        report(doctor, BAD, "policy", error_text(),
               "correct the policy, and test it with agentsbx policy check FILE");
        return false;
    }
    if (policy->harden)
        report(doctor, GOOD, "policy", policy->name, NULL);
    else
        report(doctor, BAD, "policy", arena_format("%s confines nothing", policy->name),
               "use a policy that extends default");
    return policy->harden;
}

static void check_log(struct doctor *doctor)
{
    const char *path = doctor->policy.audit.dir;
    AUTO_CLOSE int folder = folder_open(path);
    bool good = folder >= 0 && (access(path, W_OK) == 0 || fail_errno("write to %s", path) == 0);
    report(doctor, good ? GOOD : BAD, "log", good ? path : error_text(),
           "make it a folder that only this user can write, or change audit.dir in the policy");
}

static void check_sandbox(struct doctor *doctor)
{
    static const char script[] =
        "fail() { echo \"the sandbox $1\" >&2; exit 1; }\n"
        "[ \"$(id -u)\" -gt 0 ] || fail 'runs as root'\n"
        "grep -q '^[^ ]* / [^ ]* ro[, ]' /proc/mounts || fail 'has a writable root'\n"
        "! tail -n +2 /proc/net/route | grep -qv '^lo' || fail 'has a network'\n";
    if (doctor->policy.signing_keys.count) {
        report(doctor, NOTE, "sandbox", "not tried: the policy runs only signed code", NULL);
        return;
    }
    strings args = STRINGS("agentsbx");
    if (doctor->globals->policy)
        strings_extend(&args, STRINGS("--policy", doctor->globals->policy));
    if (doctor->globals->root)
        strings_extend(&args, STRINGS("--root", doctor->globals->root));
    strings_extend(&args, STRINGS("sandbox", "--", "/bin/sh", "-c", script));
    const char *output;
    bool good = program_run("/proc/self/exe", args, &output) == 0;
    report(doctor, good ? GOOD : BAD, "sandbox",
           good ? "ran with no root, no network and a read-only root filesystem" : error_text(),
           "mend that cause and any failure above, then try agentsbx sandbox -- true");
}

/* Docker reads its file only when told to. If it does not answer, there is nothing to compare. */
static bool awaits_reload(const struct engine_setup *engine, const char *name)
{
    const char *client = engine == &docker_engine ? program_find("docker") : NULL;
    const char *output;
    if (!client || program_run(client,
                               STRINGS("docker", "info", "--format",
                                       "{{range $k, $_ := .Runtimes}}{{$k}} {{end}}"),
                               &output) < 0)
        return false;
    strings known = strings_split(output, " \n");
    return known.count && !strings_contain(known, name);
}

static void check_runtime(struct doctor *doctor, const struct engine_setup *engine,
                          const struct runtime *runtime)
{
    const char *name = runtime->name;
    const char *policy = text_after(name, "agentsbx-");
    const char *path = runtime->path ? runtime->path : "";
    const char *binary = *path == '/' || !*path ? path : program_find(path);
    if (!binary || access(binary, X_OK) < 0)
        report(doctor, BAD, engine->name, arena_format("%s: \"%s\" cannot be run", name, path),
               arena_format("sudo agentsbx setup %s%s%s", engine->name, policy ? " --policy " : "",
                            policy ? policy : ""));
    else if (awaits_reload(engine, name))
        report(doctor, BAD, engine->name, arena_format("the running engine lacks %s", name),
               arena_format("sudo %s", engine->reload));
    else
        report(doctor, GOOD, engine->name, arena_format("%s is %s", name, path), NULL);
}

/* Returns whether there was anything to report. */
static bool check_engine(struct doctor *doctor, const struct engine_setup *engine)
{
    struct config_file file;
    runtime_list runtimes = {0};
    if (config_file_read(engine->config, &file) < 0 || engine->list(&file, &runtimes) < 0) {
        report(doctor, geteuid() ? NOTE : BAD, engine->name, error_text(),
               arena_format("check %s", engine->config));
        return true;
    }
    bool found = false;
    EACH(runtime, runtimes)
        if (text_after(runtime->name, "agentsbx")) {
            check_runtime(doctor, engine, runtime);
            found = true;
        }
    return found;
}

/* One engine is enough: a Docker host has containerd too, and a user without root needs none. */
static void check_registration(struct doctor *doctor)
{
    static const struct engine_setup *const engines[] = {ALL_ENGINES};
    strings unregistered = {0};
    bool any = false;
    for (size_t i = 0; i < COUNT_OF(engines); i++) {
        if (!program_find(engines[i]->program))
            continue;
        if (check_engine(doctor, engines[i]))
            any = true;
        else
            strings_add(&unregistered, engines[i]->name);
    }
    if (!any && !unregistered.count)
        report(doctor, NOTE, "engines", "none is installed; agentsbx sandbox needs none", NULL);
    EACH(name, unregistered)
        report(doctor, any || geteuid() || name != unregistered.items ? NOTE : BAD, *name,
               "agentsbx is not registered", arena_format("sudo agentsbx setup %s", *name));
}

int command_doctor(const struct globals *globals, strings args)
{
    struct globals chosen = *globals;
    const struct cli_option options[] = {{"policy", .text = &chosen.policy}, {0}};
    strings operands;
    if (options_parse(args, options, OPTIONS_ANYWHERE, &operands) < 0)
        return -1;
    if (operands.count)
        return fail("doctor takes no arguments");
    struct doctor doctor = {.globals = &chosen};
    check_kernel(&doctor);
    check_cgroups(&doctor);
    check_allowances(&doctor);
    check_libraries(&doctor);
    if (check_policy(&doctor)) {
        check_log(&doctor);
        check_sandbox(&doctor);
    }
    check_registration(&doctor);
    return doctor.failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
