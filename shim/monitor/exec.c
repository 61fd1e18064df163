/*
 * An exec is watched by a fork of the sandbox's monitor, through the same code as the main process.
 * It has a cgroup of its own within the sandbox's, which is how its descendants are known. A
 * monitor's filter would pass on to the workload, so the client brings the parent that forks it.
 */
#include <sched.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "launch/init/entry.h"
#include "lib/kernel/namespaces.h"
#include "monitor/run.h"

static int read_process(const struct plan *plan, int file, bool inherit, struct process *out)
{
    AUTO_BUFFER struct buffer text = {0};
    *out = inherit ? plan->request.spec->process : (struct process){0};
    out->args = out->env = (strings){0};
    out->terminal = false;
    if (inherit)
        strings_extend(&out->env, plan->request.spec->process.env);
    return read_all(file, JSON_MAX_BYTES, &text) < 0 ? -1
                                                     : process_parse(text.data, text.size, out);
}

static int instruct_parent(struct run *run)
{
    const struct sandbox *sandbox = run->sandbox;
    const struct backend *backend = &sandbox->backend;
    struct process command = run->process->process;
    AUTO_CLOSE int born_in = -1;
    const char *name = arena_format("exec-%u", run->process->number);
    if ((backend->prepare_exec && backend->prepare_exec(backend, run->process, &command) < 0) ||
        cgroup_make_child(&sandbox->state.cgroups, name, &run->cgroups, &born_in) < 0)
        return -1;
    struct workload workload = {
        .process = &command,
        .filter = &backend->filter,
        .new_keyring = sandbox->new_keyring,
        .closes_outside_sockets = run->plan->closes_outside_sockets,
        .network = run->plan->sealed ? sandbox->ready[READY_NETWORK] : -1,
        .users = sandbox->users,
        .entry = {&run->cgroups, born_in, sandbox->init, namespaces_wanted(&run->plan->spec),
                  backend->program ? -1 : sandbox->ready[READY_ROOT]},
    };
    return entry_send(run->parent.fd, &workload);
}

static int keep_only_own_descriptors(const struct sandbox *sandbox, int client, int marker,
                                     const struct message *request)
{
    int keep[MESSAGE_MAX_FDS + READY_FDS + 5] = {client, marker, sandbox->init, sandbox->users,
                                                 sandbox->state.dir};
    memcpy(mempcpy(keep + 5, sandbox->ready, sizeof sandbox->ready), request->fds,
           sizeof request->fds);
    return setsid() < 0 ? fail_errno("start a session") : close_others(3, keep, COUNT_OF(keep));
}

static int begin(struct run *run, struct launch_process *process, struct exec_request request,
                 const int *fds)
{
    struct process asked;
    AUTO_CLOSE int file = fds[EXEC_PROCESS];
    struct outer_streams outer = {.count = request.stream_count,
                                  .engine_terminal = request.engine_terminal};
    memcpy(outer.fds, fds + EXEC_STREAMS, sizeof outer.fds);
    run->streams.outer = outer; /* so that a refusal closes them */
    if (read_process(run->plan, file, request.inherit, &asked) < 0 ||
        harden_exec(run->plan, &asked, outer.count - 3, process->number, process) < 0)
        return -1;
    /* The parent starts nothing yet. It is told now, while the worker is confining itself. */
    if (streams_start(run, outer) < 0 || instruct_parent(run) < 0 || run_prepare(run) < 0)
        return -1;
    return run_start(run);
}

static _Noreturn void monitor_exec(struct sandbox *sandbox, unsigned number, int client, int marker,
                                   struct exec_request request, const struct message *message)
{
    struct launch_process process = {.number = number};
    struct run *run = NEW(struct run);
    if (keep_only_own_descriptors(sandbox, client, marker, message) < 0) {
        channel_send_failure(client);
        _exit(1);
    }
    run_init(run, sandbox, &process, message->fds[EXEC_PARENT_CHANNEL], client, marker);
    run->cgroups = (struct cgroups){0}; /* until it has its own, a stop must reach no one else's */

    if (begin(run, &process, request, message->fds) < 0) {
        run_abort(run, error_exit_code(125));
        channel_send_failure(client);
    } else {
        (void)channel_say(client, CONTROL_OK);
        if (!request.attached)
            close_fd(&run->client.fd);
        while (run->phase != PHASE_REPORTED)
            run_turn(run);
        (void)channel_send(run->client.fd, CONTROL_OUTCOME, &run->verdict.outcome,
                           sizeof run->verdict.outcome, NULL, 0);
    }
    close_fd(&run->client.fd);

    /* Background children still need their denials answered and their output taken. */
    while (run->denials.listener.fd >= 0 || run->streams.channel.fd >= 0)
        run_turn(run);
    denials_flush(run);
    cgroup_remove_child(&sandbox->state.cgroups, &run->cgroups);
    while (wait(NULL) > 0)
        continue;
    _exit(0);
}

int exec_fork(struct run *main, int client, struct message *message)
{
    static unsigned execs;
    struct sandbox *sandbox = main->sandbox;
    struct exec_request request;
    if (message_body(message, &request, sizeof request) < 0 || request.stream_count < 3 ||
        request.stream_count > MAX_OUTER_STREAMS)
        return fail("a malformed exec request");
    if (cgroup_is_frozen(&main->cgroups))
        return fail("cannot exec in a paused container");
    if (!cgroup_exists(&main->cgroups))
        return fail("exec needs a cgroup, and this sandbox has none");
    run_note_use(main);
    if (quota_before_exec(main) < 0)
        return -1;
    exec_parents_add(take_fd(&message->fds[EXEC_PARENT]));
    unsigned number = ++execs;
    int marker = run_marker_take(sandbox->state.dir, number);
    pid_t pid = marker < 0 ? -1 : fork();
    if (pid == 0)
        monitor_exec(sandbox, number, client, marker, request, message);
    if (pid < 0 && marker >= 0) {
        error_set(errno, "fork");
        run_marker_clear(sandbox->state.dir, number, &marker);
    }
    close_fd(&marker);
    return pid < 0 ? -1 : 0;
}
