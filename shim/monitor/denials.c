/* Answers and counts the calls that the filter refuses. Of allowed calls, only fallocate comes
 * here. */
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/fd.h"
#include "lib/kernel/filter.h"
#include "monitor/effort.h"
#include "monitor/run.h"
#include "monitor/setgid.h"

/* This process is outside the sandbox's CPU limit, so a flood is made to wait. */
enum {
    PLAUSIBLE_NUMBERS = 1000,
    WINDOW_MS = 100,
    DENIALS_PER_WINDOW = 2000,
};

static const char *family_name(int family)
{
    static const char *const names[] = {
        [AF_INET] = "AF_INET",     [AF_INET6] = "AF_INET6", [AF_NETLINK] = "AF_NETLINK",
        [AF_PACKET] = "AF_PACKET", [AF_KEY] = "AF_KEY",     [AF_RXRPC] = "AF_RXRPC",
        [AF_ALG] = "AF_ALG",       [AF_VSOCK] = "AF_VSOCK", [AF_BLUETOOTH] = "AF_BLUETOOTH",
        [AF_CAN] = "AF_CAN",       [AF_XDP] = "AF_XDP",
    };
    return family >= 0 && family < (int)COUNT_OF(names) && names[family] ? names[family]
                                                                         : "another family";
}

/* What was wrong with the arguments of a call whose name is allowed. */
static const char *detail_of(const char *name, const __u64 *args)
{
    if (TEXT_IS_ONE_OF(name, "socket", "socketpair"))
        return family_name((int)args[0]);
    if (text_equal(name, "clone"))
        return "new namespace";
    if (text_equal(name, "ioctl"))
        return "terminal injection";
    if (TEXT_IS_ONE_OF(name, "mknod", "mknodat", "renameat2"))
        return "device or setuid file";
    return strstr(name, "chmod") || TEXT_IS_ONE_OF(name, "open", "openat", "creat")
               ? "setuid or setgid mode"
               : "these arguments";
}

/* Only numbers that a kernel may come to use, so that no flood of others can crowd out a name. */
static const char *unknown_call(int number)
{
    return number >= 0 && number < PLAUSIBLE_NUMBERS ? arena_format("#%d", number) : "others";
}

static bool policy_allows(const struct syscall_policy *policy, const char *name)
{
    return strings_contain(policy->allow, name) && !strings_contain(policy->deny, name);
}

static int judge(struct run *run, const struct seccomp_notif *call)
{
    const char *name = syscall_name(call->data.nr);
    bool by_arguments = name && policy_allows(&run->policy->syscalls, name);
    int error = name ? EPERM : ENOSYS;
    if (by_arguments && setgid_folder(run->denials.listener.fd, call, name,
                                      run->sandbox->ready[READY_ROOT], run->process, &error))
        return error;

    tally_count(&run->denials.calls,
                by_arguments ? arena_format("%s(%s)", name, detail_of(name, call->data.args))
                : name       ? name
                             : unknown_call(call->data.nr),
                0);
    journal_soon(run);
    if (name)
        tripwire_behaviour(run, name);
    return error;
}

static bool is_reservation(const struct run *run, const struct seccomp_notif *call)
{
    return call->data.nr == SYS_fallocate && policy_allows(&run->policy->syscalls, "fallocate");
}

static void on_listener(void *owner, short events)
{
    struct run *run = owner;
    struct watch *listener = &run->denials.listener;
    listener->events = POLLIN;
    if (!(events & POLLIN)) {
        if (events)
            close_fd(&listener->fd); /* the last filtered process is gone */
        return;
    }
    struct seccomp_notif call = {0};
    if (ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return; /* the caller was interrupted */
    struct arena_mark mark = arena_mark();
    struct seccomp_notif_resp answer = {.id = call.id};
    uint64_t resume_ms = 0;
    if (!is_reservation(run, &call))
        answer.error = -judge(run, &call);
    else if (!(answer.error = -effort_reserve(run, &call, &resume_ms)))
        answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE; /* safe, as only registers were judged */
    arena_release(mark);
    ioctl(listener->fd, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    if (resume_ms) {
        listener->events = 0;
        listener->due_ms = resume_ms;
    }

    uint64_t now = clock_monotonic_ms();
    if (now >= run->denials.window_ends_ms) {
        run->denials.window_ends_ms = now + WINDOW_MS;
        run->denials.in_window = 0;
    }
    if (++run->denials.in_window == DENIALS_PER_WINDOW) {
        listener->events = 0;
        listener->due_ms = run->denials.window_ends_ms;
    }
}

void denials_start(struct run *run, int listener)
{
    run_watch(run, &run->denials.listener, listener, on_listener);
}

void denials_flush(struct run *run)
{
    EACH_TALLY(entry, &run->denials.calls) {
        if (!entry->news)
            continue;
        strings parts = strings_split(entry->name ? entry->name : "others", "()");
        struct audit_record record;
        journal_begin(run, &record, EVENT_DENIED);
        json_put_text(&record.json, "syscall", parts.items[0]);
        json_put_text(&record.json, "detail", parts.items[1]);
        json_put_number(&record.json, "count", entry->news);
        entry->news = 0;
        journal_commit(run, &record);
    }
}
