#include "launch/sandbox.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/process.h"
#include "launch/init/entry.h"
#include "launch/init/hooks.h"
#include "launch/launch.h"
#include "monitor/records.h"

enum {
    PARENT_PATIENCE_MS = 10000
};

static void close_streams(struct outer_streams streams)
{
    for (size_t i = 0; i < streams.count; i++)
        close_fd(&streams.fds[i]);
}

int sandbox_create(const struct request *request, const struct launch_options *options,
                   struct sandbox_handle *out)
{
    const struct plan *plan;
    struct hardened *hardened = harden(request, &plan);
    if (hardened)
        return launch(hardened, options, out);
    record_refusal(plan, &plan->main);
    close_streams(options->streams);
    return -1;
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

int sandbox_start(struct sandbox_handle *sandbox)
{
    struct state *state = &sandbox->state;
    int link = sandbox->link;
    if (run_prestart_hooks(state) < 0 ||
        (link < 0 ? control_ask(state->dir, CONTROL_START, NULL, 0, NULL, 0, NULL) < 0
                  : channel_say(link, CONTROL_START) < 0 || channel_await(link, CONTROL_OK) < 0))
        return -1;
    EACH(hook, state->poststart)
        if (hooks_run((hook_list){hook, 1}, HOOK_POSTSTART, state, STATUS_RUNNING) < 0)
            print_notice(error_text());
    return 0;
}

int sandbox_kill(const struct state *state, int signal, bool all)
{
    struct kill_request request = {signal, all};
    return control_ask(state->dir, CONTROL_KILL, &request, sizeof request, NULL, 0, NULL);
}

/* Returns the monitor's end of a channel to it. */
static int fork_parent(pid_t *pid)
{
    int ends[2];
    if (channel_pair(ends) < 0)
        return -1;
    AUTO_CLOSE int near_end = ends[0], far_end = ends[1];
    if ((*pid = fork()) == 0)
        entry_main(far_end);
    return *pid < 0 ? fail_errno("fork") : take_fd(&near_end);
}

int sandbox_exec(const struct state *state, const struct exec_order *order, struct exec_handle *out)
{
    *out = (struct exec_handle){-1, -1};
    AUTO_CLOSE int channel = fork_parent(&out->parent);
    AUTO_CLOSE int pidfd = channel < 0 ? -1 : process_open(out->parent);
    int fds[MESSAGE_MAX_FDS] = {order->process, pidfd, channel};
    memcpy(fds + EXEC_STREAMS, order->streams.fds, sizeof order->streams.fds);
    struct exec_request request = {(uint32_t)order->streams.count, order->streams.engine_terminal,
                                   order->inherit, order->attached};
    if (pidfd >= 0)
        out->link = control_open(state->dir, CONTROL_EXEC, &request, sizeof request, fds,
                                 EXEC_STREAMS + order->streams.count, NULL);
    else if (channel >= 0)
        error_set(errno, "open the exec's parent");
    close_streams(order->streams);
    if (out->link >= 0)
        return 0;
    /* If the monitor has died, the parent must have the time to end what it has started. It is our
     * child and not yet reaped, so the pid is still its own. */
    close_fd(&channel);
    if (pidfd >= 0)
        process_ended(pidfd, PARENT_PATIENCE_MS);
    if (out->parent > 0 && kill(out->parent, SIGKILL) == 0)
        waitpid(out->parent, NULL, 0);
    return -1;
}

struct waiting {
    struct watch link, signals;
};

static void on_outcome(void *owner, short events)
{
    (void)events;
    ((struct waiting *)owner)->link.events = 0;
}

static void on_signal(void *owner, short events)
{
    const struct waiting *waiting = owner;
    (void)events;
    int32_t signal = signals_next(waiting->signals.fd);
    if (signal && signal != SIGCHLD && signal != SIGPIPE && signal != SIGTSTP)
        (void)channel_send(waiting->link.fd, CONTROL_SIGNAL, &signal, sizeof signal, NULL, 0);
}

int sandbox_wait(int link, struct loop loop, bool pass_signals, struct outcome *out)
{
    struct message message;
    AUTO_CLOSE int signals = pass_signals ? signals_capture() : -1;
    struct waiting waiting = {{link, POLLIN, 0, on_outcome, &waiting},
                              {signals, POLLIN, 0, on_signal, &waiting}};
    loop_add(&loop, &waiting.link);
    loop_add(&loop, &waiting.signals);
    while (waiting.link.events)
        if ((pass_signals && signals < 0) || loop_turn(&loop) < 0)
            return -1;
    if (channel_expect(link, CONTROL_OUTCOME, &message) < 0)
        return fail("the sandbox's monitor ended unexpectedly, and the sandbox with it");
    return message_body(&message, out, sizeof *out);
}

int sandbox_finish(struct sandbox_handle *sandbox, bool delete)
{
    struct state *state = &sandbox->state;
    close_fd(&sandbox->link);
    waitpid(state->init.pid, NULL, 0);
    if (!delete)
        return 0;
    if (state_lock(state) < 0)
        return errno == ENOENT ? 0 : -1; /* someone else has deleted it */
    return teardown(state);
}

int sandbox_abandon(struct sandbox_handle *sandbox)
{
    KEEP_FAILURE;
    /* Init is our child and not yet reaped, so the pid is still its own. */
    kill(sandbox->state.init.pid, SIGKILL);
    cgroup_signal(&sandbox->state.cgroups, SIGKILL, 0);
    sandbox_finish(sandbox, true);
    return -1;
}
