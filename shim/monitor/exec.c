/*
 * An exec is supervised by a fork of the sandbox's supervisor, through the same code as the main
 * process. It has a cgroup of its own within the sandbox's, which is how its descendants are known.
 */
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/process.h"
#include "launch/init/parent.h"
#include "lib/kernel/namespaces.h"
#include "monitor/records.h"
#include "monitor/run.h"

static int read_process(const struct hardened *plan, int file, bool inherit, struct process *out)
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

static _Noreturn void be_parent(const struct run *run, const struct launch_process *command,
                                int channel, int born_in)
{
    const struct sandbox *sandbox = run->sandbox;
    int network = run->plan->sealed ? sandbox->ready[READY_NETWORK] : -1;
    int root = sandbox->delegation.folder ? -1 : sandbox->ready[READY_ROOT];
    int wanted = namespaces_wanted(&run->plan->spec);
    const int keep[] = {channel, born_in, network, root, sandbox->init, sandbox->users};
    if (close_others(3, keep, COUNT_OF(keep)) < 0)
        parent_abort(channel);
    struct parent parent = {
        .channel = channel,
        .workload =
            {
                .run = command,
                .filter = sandbox->filter,
                .labels = labels_for(&command->process),
                .new_keyring = sandbox->new_keyring,
                .proc = proc_open(),
                .network = network,
                .users = sandbox->users,
                .entry = {&run->cgroups, born_in, sandbox->init,
                          wanted & ~CLONE_NEWPID & ~(network < 0 ? 0 : CLONE_NEWNET), root},
            },
    };
    /* This moves only its children, so the workload never sees this process. */
    if (parent.workload.proc < 0 ||
        (wanted & CLONE_NEWPID && setns(sandbox->init, CLONE_NEWPID) < 0)) {
        error_set(errno, "enter the sandbox");
        parent_abort(channel);
    }
    parent_serve(&parent);
}

static int fork_parent(struct run *run)
{
    int ends[2];
    AUTO_CLOSE int born_in = -1;
    struct launch_process command = *run->process;
    if (run->sandbox->delegation.folder &&
        delegate_prepare_exec(run->sandbox->delegation, run->process, &command) < 0)
        return -1;
    const char *name = arena_format("exec-%u", run->process->number);
    if (cgroup_make_child(&run->sandbox->state.cgroups, name, &run->cgroups, &born_in) < 0 ||
        channel_pair(ends) < 0)
        return -1;
    AUTO_CLOSE int theirs = ends[1];
    run->parent.fd = ends[0];
    pid_t pid = process_fork(0, -1, NULL);
    if (pid == 0)
        be_parent(run, &command, theirs, born_in);
    return pid < 0 ? fail_errno("fork") : 0;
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

static int begin(struct run *run, struct launch_process *process, struct message *message)
{
    struct exec_request request;
    struct process asked;
    if (message_body(message, &request, sizeof request) < 0 || request.stream_count < 3 ||
        request.stream_count > COUNT_OF(run->outer.fds))
        return fail("a malformed exec request");
    AUTO_CLOSE int file = message->fds[0];
    run->outer = (struct outer_streams){.count = request.stream_count,
                                        .engine_terminal = request.engine_terminal};
    memcpy(run->outer.fds, message->fds + 1, sizeof run->outer.fds);
    if (read_process(run->plan, file, request.inherit, &asked) < 0 ||
        harden_exec(run->plan, &asked, process->number, process) < 0)
        return -1;
    return run_prepare(run) < 0 || fork_parent(run) < 0 ? -1 : run_start(run);
}

static _Noreturn void supervise_exec(struct sandbox *sandbox, unsigned number, int client,
                                     int marker, struct message *request)
{
    struct launch_process process = {.number = number};
    struct run *run = NEW(struct run);
    if (keep_only_own_descriptors(sandbox, client, marker, request) < 0)
        parent_abort(client);
    run_init(run, sandbox, &process, -1, client);
    run->marker = marker;
    run->cgroups = (struct cgroups){0}; /* until it has its own, a stop must reach no one else's */

    if (begin(run, &process, request) < 0) {
        run_abort(run, error_exit_code(125));
        channel_send_failure(client);
    } else {
        (void)channel_say(client, CONTROL_OK);
        while (run->phase != PHASE_REPORTED)
            run_turn(run);
        (void)channel_send(run->client.fd, CONTROL_OUTCOME, &run->outcome, sizeof run->outcome,
                           NULL, 0);
    }
    close_fd(&run->client.fd);

    /* Background children still need their denials answered and their output taken. */
    while (run->listener.fd >= 0 || streams_are_open(run))
        run_turn(run);
    denials_flush(run);
    cgroup_remove_child(&sandbox->state.cgroups, &run->cgroups);
    while (wait(NULL) > 0)
        continue;
    _exit(0);
}

int exec_fork(struct run *main, int client, struct message *request)
{
    static unsigned execs;
    struct sandbox *sandbox = main->sandbox;
    if (cgroup_is_frozen(&main->cgroups))
        return fail("cannot exec in a paused container");
    if (!cgroup_exists(&main->cgroups))
        return fail("exec needs a cgroup, and this sandbox has none");
    run_note_use(main);
    if (quota_before_exec(main) < 0)
        return -1;
    unsigned number = ++execs;
    int marker = run_marker_take(sandbox->state.dir, number);
    pid_t pid = marker < 0 ? -1 : fork();
    if (pid == 0)
        supervise_exec(sandbox, number, client, marker, request);
    if (pid < 0 && marker >= 0) {
        error_set(errno, "fork");
        run_marker_clear(sandbox->state.dir, number, &marker);
    }
    close_fd(&marker);
    return pid < 0 ? -1 : 0;
}
