#include "launch/init/entry.h"

#include <sched.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "launch/init/parent.h"
#include "lib/kernel/creds.h"
#include "lib/kernel/namespaces.h"

/* The body of SYNC_ENTER. The two files hold what is too large for a message. */
struct entry_order {
    uint32_t present; /* which of enum entry_fd are there */
    int32_t namespaces;
    uint32_t filter_flags, new_keyring, closes_outside_sockets;
};

enum entry_fd {
    ENTRY_DESCRIPTION, /* the process and its cgroups, as JSON */
    ENTRY_FILTER,
    ENTRY_INIT,
    ENTRY_ROOT,
    ENTRY_NETWORK,
    ENTRY_USERS,
    ENTRY_BORN_IN,
    ENTRY_FDS,
};

/* Without its monitor it has to end the exec's whole cgroup, which takes files. */
static const struct call_list entry_calls = {
    "clock_nanosleep fstat getdents64 nanosleep newfstatat openat openat2 pidfd_open "
    "pidfd_send_signal write",
    NULL,
    &parent_calls,
};

int entry_send(int channel, const struct workload *workload)
{
    const struct filter *filter = workload->filter;
    const struct way_in *entry = &workload->entry;
    AUTO_BUFFER struct buffer text = {0};
    struct json_writer json;
    json_begin(&json, &text, false);
    json_open_object(&json, NULL);
    process_write(&json, "process", workload->process);
    cgroups_write(&json, "cgroups", entry->cgroups);
    json_close_object(&json);
    json_end(&json);
    AUTO_CLOSE int description = file_in_memory(text.data, text.size);
    AUTO_CLOSE int code = file_in_memory(filter->code, filter->length * sizeof *filter->code);
    if (description < 0 || code < 0)
        return -1;
    int fds[ENTRY_FDS] = {
        description,     code,          entry->init, entry->root, workload->network,
        workload->users, entry->born_in};
    struct entry_order order = {0, entry->namespaces, filter->flags, workload->new_keyring,
                                workload->closes_outside_sockets};
    size_t count = fds_gather(fds, ENTRY_FDS, &order.present);
    return channel_send(channel, SYNC_ENTER, &order, sizeof order, fds, count);
}

static int read_description(int file, struct process *process, struct cgroups *cgroups)
{
    AUTO_BUFFER struct buffer text = {0};
    struct json *document;
    if (read_all(file, 2 * (size_t)JSON_MAX_BYTES, &text) < 0 ||
        json_parse(text.data, text.size, 0, &document) < 0 ||
        process_read(json_get(document, "process"), process) < 0)
        return -1;
    return cgroups_read(json_get(document, "cgroups"), cgroups);
}

static int receive(int channel, struct workload *out)
{
    struct message message;
    struct entry_order order;
    struct process *process = NEW(struct process);
    struct cgroups *cgroups = NEW(struct cgroups);
    struct filter *filter = NEW(struct filter);
    AUTO_BUFFER struct buffer code = {0};
    if (channel_expect(channel, SYNC_ENTER, &message) < 0 ||
        message_body(&message, &order, sizeof order) < 0)
        return -1;
    message_spread_fds(&message, order.present);
    const int *fds = message.fds;
    if (read_description(fds[ENTRY_DESCRIPTION], process, cgroups) < 0 ||
        read_all(fds[ENTRY_FILTER], BPF_MAXINSNS * sizeof *filter->code, &code) < 0)
        return -1;
    *filter = (struct filter){(void *)arena_copy(code.data, code.size),
                              code.size / sizeof *filter->code, order.filter_flags};
    *out = (struct workload){
        .process = process,
        .filter = filter,
        .labels = labels_for(process),
        .new_keyring = order.new_keyring,
        .closes_outside_sockets = order.closes_outside_sockets,
        .proc = proc_open(),
        .network = fds[ENTRY_NETWORK],
        .users = fds[ENTRY_USERS],
        .entry = {cgroups, fds[ENTRY_BORN_IN], fds[ENTRY_INIT], order.namespaces, fds[ENTRY_ROOT]},
    };
    return out->proc < 0 ? -1 : 0;
}

static pid_t confine(const struct parent *parent, pid_t pid)
{
    return creds_keep_only(STRINGS("CAP_KILL")) < 0 || confine_load(parent->context) < 0 ? -1 : pid;
}

void entry_main(int channel)
{
    struct filter own_filter;
    struct parent parent = {channel, .after_start = confine, .context = &own_filter};
    const struct way_in *entry = &parent.workload.entry;
    /* Its child enters the sandbox with root's rights, and no one there may look inside it. */
    if (prctl(PR_SET_DUMPABLE, 0) < 0) {
        error_set(errno, "become non-dumpable");
        parent_abort(channel);
    }
    if (confine_leave_parent("agentsbx-exec", &channel, 1) < 0 ||
        confine_compile(&entry_calls, &own_filter) < 0 || receive(channel, &parent.workload) < 0)
        parent_abort(channel);
    /* This moves only its children. */
    if (entry->namespaces & CLONE_NEWPID && setns(entry->init, CLONE_NEWPID) < 0) {
        error_set(errno, "enter the sandbox");
        parent_abort(channel);
    }
    parent_serve(&parent);
}
