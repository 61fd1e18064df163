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

static strings command_line(const struct backend *backend, strings words)
{
    const struct delegate *delegate = backend->plan->delegate;
    strings line = STRINGS(delegate->path, "--root", path_from(backend->folder, "state"), "--log",
                           path_from(backend->folder, "log"), "--log-format", "json");
    strings_extend(&line, delegate->args);
    strings_extend(&line, words);
    return line;
}

/* The delegate is the administrator's program and a runtime like this one, so it keeps root. */
static struct process as_root(const struct backend *backend, strings words)
{
    strings all = capability_names();
    return (struct process){.args = command_line(backend, words),
                            .env = STRINGS("PATH=" STANDARD_PATH),
                            .cwd = backend->folder,
                            .capabilities = {.bounding = all, .effective = all, .permitted = all}};
}

static int save(struct json_writer *writer, const char *path)
{
    json_end(writer);
    return replace_file(AT_FDCWD, path, writer->out->data, writer->out->size, 0600);
}

static int prepare_exec(const struct backend *backend, const struct launch_process *run,
                        struct process *out)
{
    AUTO_BUFFER struct buffer text = {0};
    struct json_writer writer;
    const char *path = arena_format("%s/exec-%u.json", backend->folder, run->number);
    *out = as_root(backend, STRINGS("exec", "--process", path, backend->plan->request.id));
    out->terminal = run->process.terminal;
    json_begin(&writer, &text, false);
    process_write(&writer, NULL, &run->process);
    return save(&writer, path);
}

/* The last error that it logged. */
static const char *last_complaint(const struct backend *backend)
{
    AUTO_BUFFER struct buffer log = {0};
    const char *complaint = "it gave no reason";
    (void)read_file(AT_FDCWD, path_from(backend->folder, "log"), 1 << 20, &log);
    strings lines = strings_split(log.size ? log.data : "", "\n");
    EACH(line, lines) {
        struct json *entry;
        if (json_parse(*line, strlen(*line), 0, &entry) == 0 &&
            text_equal(json_get_text(entry, "level"), "error"))
            complaint = json_get_text(entry, "msg");
    }
    return complaint ? complaint : "";
}

static int await(const struct backend *backend, pid_t pid, const char *verb)
{
    int status;
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        return fail_errno("run %s", backend->program);
    if (status == 0)
        return 0;
    return fail("%s %s failed: %s", backend->program, verb, last_complaint(backend));
}

static const char *network_path(const struct backend *backend)
{
    return path_from(backend->folder, "network");
}

/* This takes the place of entering the root. */
static int make_room(const struct backend *backend, struct rootfs *rootfs, int network)
{
    /* It sees only the sandbox's cgroups, so any that it makes stay within the limits. */
    AUTO_CLOSE int hierarchies = open("/sys/fs/cgroup", O_PATH | O_CLOEXEC);
    if (rootfs_mount_cgroups(rootfs->cgroups, (struct mount_flags){0}, hierarchies) < 0)
        return -1;
    /* Init keeps no descriptor past the start, so the namespace is kept by a mount of its own. */
    if (mknod(network_path(backend), S_IFREG | 0600, 0) < 0 ||
        mount(arena_format("/proc/self/fd/%d", network), network_path(backend), NULL, MS_BIND,
              NULL) < 0 ||
        mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return fail_errno("prepare for the delegate");
    return 0;
}

/* From the workload's network namespace, where a runtime may keep its control socket. */
static int call(const struct backend *backend, strings words)
{
    struct process process = as_root(backend, words);
    pid_t pid = fork();
    if (pid == 0) {
        signals_reset();
        if (namespace_join_path(network_path(backend), NS_NETWORK) == 0 &&
            close_others(0, NULL, 0) == 0 && open("/dev/null", O_RDWR) == 0 && dup(0) == 1 &&
            dup(0) == 2)
            execve(process.args.items[0], (char *const *)process.args.items,
                   (char *const *)process.env.items);
        _exit(127);
    }
    return await(backend, pid, words.items[0]);
}

/* Init stays root and has no filter, as it calls the delegate again for each signal. */
static pid_t start(const struct backend *backend, pid_t creator, bool has_own_users)
{
    (void)has_own_users;
    AUTO_BUFFER struct buffer digits = {0};
    if (await(backend, creator, "create") < 0 ||
        read_file(AT_FDCWD, path_from(backend->folder, "pid"), 16, &digits) < 0)
        return -1;
    pid_t workload = (pid_t)strtol(digits.data, NULL, 10);
    if (workload <= 1)
        return fail("the delegate's pid file holds no pid");
    return call(backend, STRINGS("start", backend->plan->request.id)) < 0 ? -1 : workload;
}

static int send_signal(const struct backend *backend, int signal, bool all)
{
    strings words = all ? STRINGS("kill", "--all") : STRINGS("kill");
    strings_extend(&words, STRINGS(backend->plan->request.id, arena_format("%d", signal)));
    return call(backend, words);
}

int delegate_prepare(const struct plan *plan, const char *state_root, struct backend *out)
{
    const char *folder = arena_format("%s/%s/delegate", state_root, plan->request.id);
    *out = (struct backend){
        .plan = plan,
        .program = plan->delegate->path,
        .folder = folder,
        .rootfs_place = path_from(folder, "rootfs"),
        .console_socket = path_from(folder, "console"),
        .prepare_exec = prepare_exec,
        .send_signal = send_signal,
        .enter_root = make_room,
        .after_start = start,
    };
    if (make_folders(out->rootfs_place, 0700) < 0)
        return fail_errno("make %s", out->rootfs_place);
    strings words = STRINGS("create", "--bundle", folder, "--pid-file", path_from(folder, "pid"));
    if (plan->main.process.terminal)
        strings_extend(&words, STRINGS("--console-socket", path_name(out->console_socket)));
    strings_add(&words, plan->request.id);
    out->command = as_root(out, words);

    AUTO_BUFFER struct buffer text = {0};
    struct json_writer writer;
    json_begin(&writer, &text, false);
    delegate_write_config(&writer, plan, out->rootfs_place);
    return save(&writer, path_from(folder, "config.json"));
}
