/* What commands ask of a sandbox through its control socket. One is served at a time. */
#include <signal.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "lib/cgroup/pacing.h"
#include "lib/kernel/namespaces.h"
#include "monitor/proxies.h"
#include "monitor/records.h"
#include "monitor/run.h"

enum {
    SILENT_CLIENT_MS = 10000
};

static struct watch listening, asking;

static int fail_not_running(void)
{
    return fail("container not running"); /* engines look for these words */
}

int request_start(struct run *run)
{
    if (run->phase != PHASE_CREATED)
        return fail("container %s has been started already", run->plan->request.id);
    if (run->missing_program) {
        failure_restore(run->missing_program);
        print_notice_to(run->streams.outer.fds[2], error_text());
        ending_unstarted(run, error_exit_code(125));
        return 0;
    }
    if (state_mark_started(run->sandbox->state.dir) == 0 && run_start(run) == 0)
        return 0;
    run_abort(run, error_exit_code(125));
    return -1;
}

static int on_kill(struct run *run, const struct message *message)
{
    struct kill_request request;
    if (message_body(message, &request, sizeof request) < 0 || request.signal < 0 ||
        request.signal >= NSIG)
        return fail("not a signal");
    if (!request.signal)
        return 0;
    struct audit_record record;
    journal_begin(run, &record, EVENT_KILL);
    json_put_signed(&record.json, "signal", request.signal);
    json_put_bool(&record.json, "all", request.all);
    (void)audit_commit(&record, &run->policy->audit); /* a broken log must not keep it alive */

    verdict_note_signal(run, request.signal);
    if (run->phase == PHASE_CREATED) {
        if (request.signal != SIGWINCH && request.signal != SIGCONT && request.signal != SIGCHLD &&
            request.signal != SIGURG)
            ending_unstarted(run, 128 + request.signal);
        return 0;
    }
    /* After the exit only unread output can be holding it up, and only then does this matter. */
    if (request.signal == SIGKILL && (run->phase == PHASE_RUNNING || run->streams.reader_is_slow))
        run_stop(run, REASON_KILLED, NULL, "%s", "");
    else if (run->sandbox->backend.send_signal)
        run_signal(run, request.signal, request.all);
    else if (request.all &&
             cgroup_signal(&run->cgroups, request.signal, run->sandbox->state.init.pid) < 0)
        return -1;
    else if (!request.all || !cgroup_exists(&run->cgroups))
        run_signal(run, request.signal, false);
    return cgroup_is_frozen(&run->cgroups) ? cgroup_freeze(&run->cgroups, false) : 0;
}

/* Half an update could pass a ceiling: a new CPU period, say, with the old quota. */
static int undo_update(struct run *run, const struct resources *update)
{
    KEEP_FAILURE;
    struct resources undo = harden_undo_update(update, run->sandbox->limits);
    if (run->plan->keeps_ceilings && cgroup_update(&run->cgroups, &undo) < 0)
        run_stop_on_failure(run);
    return -1;
}

static int on_update(struct run *run, const struct message *message)
{
    AUTO_BUFFER struct buffer text = {0};
    struct json *document;
    struct resources resources = {0};
    struct verdict verdict = {0};
    uint64_t limits[LIMIT_COUNT];
    memcpy(limits, run->sandbox->limits, sizeof limits);
    if (read_all(message->fds[0], JSON_MAX_BYTES, &text) < 0 ||
        json_parse(text.data, text.size, 0, &document) < 0 ||
        resources_read(document, &resources) < 0)
        return fail_within("resources");
    if (harden_update(run->plan, &resources, limits, &verdict) < 0)
        return -1;
    if (cgroup_update(&run->cgroups, &resources) < 0)
        return undo_update(run, &resources);
    memcpy(run->sandbox->limits, limits, sizeof limits);
    proxies_set_cpus(limits[LIMIT_CPUS]);
    pacing_set_limit(limits[LIMIT_CPUS]);
    if (record_update(run->plan, limits, verdict.changes) == 0)
        return 0;
    run_stop_on_failure(run);
    return -1;
}

static int on_pod(struct run *run, const struct message *message, int reply[POD_FDS])
{
    const char *pod = run->plan->caller.pod_id;
    pid_t init = run->sandbox->state.init.pid;
    if (!pod || !run->plan->sealed ||
        !text_equal(message->body, control_pod_identity(pod, run->policy->name)))
        return fail("not of that Pod");
    if ((reply[POD_SEALED_NETWORK] =
             fcntl(run->sandbox->ready[READY_NETWORK], F_DUPFD_CLOEXEC, 3)) < 0 ||
        (reply[POD_ENGINE_NETWORK] = namespace_open(init, NS_NETWORK)) < 0 ||
        (reply[POD_IPC] = namespace_open(init, NS_IPC)) < 0 ||
        (reply[POD_UTS] = namespace_open(init, NS_UTS)) < 0)
        return -1;
    /* If init is still there, that pid was init's. */
    return process_ended(run->sandbox->init, 0) ? fail_not_running() : 0;
}

static int carry_out(struct run *run, int client, struct message *message, int reply[POD_FDS])
{
    if (run->phase > PHASE_RUNNING && message->type != CONTROL_KILL)
        return fail_not_running();
    switch (message->type) {
    case CONTROL_START:
        return request_start(run);
    case CONTROL_KILL:
        return on_kill(run, message);
    case CONTROL_UPDATE:
        return on_update(run, message);
    case CONTROL_POD:
        return on_pod(run, message, reply);
    case CONTROL_EXEC:
        return exec_fork(run, client, message);
    default:
        return fail("this sandbox was started by an older agentsbx");
    }
}

static void serve(struct run *run, int client, struct message *message)
{
    int reply[POD_FDS] = {-1, -1, -1, -1};
    if (carry_out(run, client, message, reply) < 0)
        channel_send_failure(client);
    else if (message->type != CONTROL_EXEC) /* whose own monitor answers */
        (void)channel_send(client, CONTROL_OK, NULL, 0, reply, reply[0] < 0 ? 0 : POD_FDS);
    for (size_t i = 0; i < POD_FDS; i++)
        close_fd(&reply[i]);
}

static void on_request(void *run, short events)
{
    struct message message;
    AUTO_CLOSE int client = take_fd(&asking.fd);
    asking.due_ms = 0;
    listening.events = POLLIN;
    if (!events || channel_receive(client, &message) < 0)
        return;
    /* Only a start leaves anything behind that is used later. */
    bool lasting = message.type == CONTROL_START || message.type == CONTROL_KILL;
    struct arena_mark mark = arena_mark();
    serve(run, client, &message);
    if (!lasting)
        arena_release(mark);
    message_close_fds(&message);
}

static void on_connection(void *run, short events)
{
    (void)run;
    (void)events;
    asking.fd = accept4(listening.fd, NULL, NULL, SOCK_CLOEXEC);
    if (asking.fd < 0)
        return;
    asking.due_ms = clock_monotonic_ms() + SILENT_CLIENT_MS;
    listening.events = 0;
}

void requests_start(struct run *run, int control)
{
    run_watch(run, &listening, control, on_connection);
    run_watch(run, &asking, -1, on_request);
}

void requests_stop(void)
{
    close_fd(&listening.fd);
    close_fd(&asking.fd);
}
