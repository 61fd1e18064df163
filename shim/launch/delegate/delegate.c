/* Calling the delegate, as an engine would. */
#include "launch/delegate/delegate.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "lib/kernel/creds.h"
#include "lib/kernel/namespaces.h"
#include "lib/kernel/rootfs.h"

struct delegation delegation_for(const struct hardened *plan, const char *state_root)
{
    bool delegated = plan->request.policy->delegate.path;
    return (struct delegation){
        plan, delegated ? arena_format("%s/%s/delegate", state_root, plan->request.id) : NULL};
}

const char *delegate_rootfs(struct delegation delegation)
{
    return path_from(delegation.folder, "rootfs");
}

const char *delegate_console_socket(struct delegation delegation)
{
    return path_from(delegation.folder, "console");
}

static strings command_line(struct delegation delegation, strings words)
{
    const struct delegate *delegate = &delegation.plan->request.policy->delegate;
    strings line = STRINGS(delegate->path, "--root", path_from(delegation.folder, "state"), "--log",
                           path_from(delegation.folder, "log"), "--log-format", "json");
    strings_extend(&line, delegate->args);
    strings_extend(&line, words);
    return line;
}

/* The delegate is the administrator's program and a runtime like this one, so it keeps root. */
static struct launch_process as_root(struct delegation delegation, strings words)
{
    strings all = capability_names();
    return (struct launch_process){
        .process = {.args = command_line(delegation, words),
                    .env = STRINGS("PATH=" STANDARD_PATH),
                    .cwd = delegation.folder,
                    .capabilities = {.bounding = all, .effective = all, .permitted = all}},
    };
}

static int save(struct json_writer *writer, const char *path)
{
    json_end(writer);
    return replace_file(AT_FDCWD, path, writer->out->data, writer->out->size, 0600);
}

int delegate_prepare_create(struct delegation delegation, struct launch_process *command)
{
    AUTO_BUFFER struct buffer text = {0};
    struct json_writer writer;
    if (make_folders(delegate_rootfs(delegation), 0700) < 0)
        return fail_errno("make %s", delegate_rootfs(delegation));
    strings words = STRINGS("create", "--bundle", delegation.folder, "--pid-file",
                            path_from(delegation.folder, "pid"));
    if (delegation.plan->main.process.terminal)
        strings_extend(&words,
                       STRINGS("--console-socket", path_name(delegate_console_socket(delegation))));
    strings_add(&words, delegation.plan->request.id);
    *command = as_root(delegation, words);

    json_begin(&writer, &text, false);
    delegate_write_config(&writer, delegation.plan, delegate_rootfs(delegation));
    return save(&writer, path_from(delegation.folder, "config.json"));
}

int delegate_prepare_exec(struct delegation delegation, const struct launch_process *run,
                          struct launch_process *command)
{
    AUTO_BUFFER struct buffer text = {0};
    struct json_writer writer;
    const char *path = arena_format("%s/exec-%u.json", delegation.folder, run->number);
    *command = as_root(delegation, STRINGS("exec", "--process", path, delegation.plan->request.id));
    command->process.terminal = run->process.terminal;
    json_begin(&writer, &text, false);
    delegate_write_process(&writer, NULL, &run->process);
    return save(&writer, path);
}

/* The last error that it logged. */
static const char *last_complaint(struct delegation delegation)
{
    AUTO_BUFFER struct buffer log = {0};
    const char *complaint = "it gave no reason";
    (void)read_file(AT_FDCWD, path_from(delegation.folder, "log"), 1 << 20, &log);
    strings lines = strings_split(log.size ? log.data : "", "\n");
    EACH(line, lines) {
        struct json *entry;
        if (json_parse(*line, strlen(*line), 0, &entry) == 0 &&
            text_equal(json_get_text(entry, "level"), "error"))
            complaint = json_get_text(entry, "msg");
    }
    return complaint ? complaint : "";
}

static int await(struct delegation delegation, pid_t pid, const char *verb)
{
    int status;
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return fail_errno("run %s", delegation.plan->request.policy->delegate.path);
    if (status == 0)
        return 0;
    return fail("%s %s failed: %s", delegation.plan->request.policy->delegate.path, verb,
                last_complaint(delegation));
}

static const char *network_path(struct delegation delegation)
{
    return path_from(delegation.folder, "network");
}

int delegate_make_room(struct delegation delegation, const struct cgroups *cgroups, int network)
{
    /* It sees only the sandbox's cgroups, so any that it makes stay within the limits. */
    AUTO_CLOSE int hierarchies = open("/sys/fs/cgroup", O_PATH | O_CLOEXEC);
    if (rootfs_mount_cgroups(cgroups, (struct mount_flags){0}, hierarchies) < 0)
        return -1;
    /* Init keeps no descriptor past the start, so the namespace is kept by a mount of its own. */
    if (mknod(network_path(delegation), S_IFREG | 0600, 0) < 0 ||
        mount(arena_format("/proc/self/fd/%d", network), network_path(delegation), NULL, MS_BIND,
              NULL) < 0 ||
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return fail_errno("prepare for the delegate");
    return 0;
}

/* From the workload's network namespace, where a runtime may keep its control socket. */
static int call(struct delegation delegation, strings words)
{
    struct process process = as_root(delegation, words).process;
    pid_t pid = fork();
    if (pid == 0) {

        signals_reset();
        if (namespace_join_path(network_path(delegation), NS_NETWORK) == 0 &&
            close_others(0, NULL, 0) == 0 && open("/dev/null", O_RDWR) == 0 && dup(0) == 1 &&
            dup(0) == 2)
            execve(process.args.items[0], (char *const *)process.args.items,
                   (char *const *)process.env.items);
        _exit(127);
    }
    return await(delegation, pid, words.items[0]);
}

pid_t delegate_start(struct delegation delegation, pid_t creator)
{
    AUTO_BUFFER struct buffer digits = {0};
    if (await(delegation, creator, "create") < 0 ||
        read_file(AT_FDCWD, path_from(delegation.folder, "pid"), 16, &digits) < 0)
        return -1;
    pid_t workload = (pid_t)strtol(digits.data, NULL, 10);
    if (workload <= 1)
        return fail("the delegate's pid file holds no pid");
    return call(delegation, STRINGS("start", delegation.plan->request.id)) < 0 ? -1 : workload;
}

int delegate_signal(struct delegation delegation, int signal, bool all)
{
    strings words = all ? STRINGS("kill", "--all") : STRINGS("kill");
    strings_extend(&words, STRINGS(delegation.plan->request.id, arena_format("%d", signal)));
    return call(delegation, words);
}
