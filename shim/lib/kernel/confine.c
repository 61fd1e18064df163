#include "lib/kernel/confine.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/places.h"
#include "base/process.h"
#include "lib/kernel/creds.h"

/* Above every id that a user or a sandbox is given, and that Docker and Kubernetes accept. */
#define FIRST_ID 0x80000000U

enum {
    PID_BITS = 22,
    ID_IN_SMALL_NAMESPACE = 65533,
};

/* Memory, time, waiting, and messages on the descriptors that the process has. */
static const struct call_list basic_calls = {
    "brk clock_gettime close exit exit_group futex getpid getrandom gettimeofday madvise mremap "
    "munmap poll ppoll pread64 read recvmsg restart_syscall rt_sigprocmask sendmsg shutdown",
    (const struct call_condition[]){
        {"mmap", {{2, PROT_EXEC, 0}}}, {"mprotect", {{2, PROT_EXEC, 0}}}, {0}},
    NULL,
};

/* Remembered, as it depends on the environment. */
static const char *own_folder(void)
{
    static char *folder;
    if (!folder && !(folder = strdup(runtime_folder())))
        out_of_memory();
    return folder;
}

int confine_leave_parent(const char *name, const int *keep, size_t count)
{
    sigset_t all;
    sigfillset(&all);
    if (sigprocmask(SIG_SETMASK, &all, NULL) < 0 || setsid() < 0 || chdir("/") < 0 ||
        prctl(PR_SET_NAME, name) < 0)
        return fail_errno("leave the caller's session");
    /* Under `sandbox` this is the user's own environment, keys and all. */
    own_folder();
    for (char **entry = environ; entry && *entry; entry++)
        explicit_bzero(*entry, strlen(*entry));
    clearenv();
    shared_memory_drop_trusted();
    return detach_stdio() < 0 ? -1 : close_others(3, keep, count);
}

static void allow(syscall_rules *rules, const struct call_list *calls)
{
    *LIST_ADD(rules) =
        (struct syscall_rule){.names = strings_split(calls->names, " "), .action = FILTER_ALLOW};
    for (const struct call_condition *call = calls->conditions; call && call->name; call++) {
        struct syscall_rule rule = {.names = STRINGS(call->name), .action = FILTER_ALLOW};
        for (size_t i = 0; i < COUNT_OF(call->when) && call->when[i].mask; i++)
            *LIST_ADD(&rule.conditions) = (struct condition){
                call->when[i].argument, COMPARE_MASKED_EQ, call->when[i].mask, call->when[i].value};
        *LIST_ADD(rules) = rule;
    }
}

int confine_compile(const struct call_list *calls, struct filter *out)
{
    struct syscall_plan plan = {
        .allowlist = {.set = true, .default_action = FILTER_ERRNO, .default_error = {true, ENOSYS}},
    };
    for (; calls; calls = calls->also)
        allow(&plan.allowlist.rules, calls);
    allow(&plan.allowlist.rules, &basic_calls);
    return filter_compile_cached(&plan, path_from(own_folder(), "filters"), out);
}

int confine_set_limit(int resource, rlim_t most)
{
    struct rlimit limit = {most, most};
    if (setrlimit(resource, &limit) == 0)
        return 0;
    getrlimit(resource, &limit);
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(resource, &limit) < 0 ? fail_errno("set a resource limit") : 0;
}

int confine_enter_empty_root(void)
{
    const char *empty = path_from(own_folder(), "empty");
    if (chdir(empty) < 0 && (make_folders(empty, 0700) < 0 || chdir(empty) < 0))
        return fail_errno("make %s", empty);
    if ((geteuid() != 0 && unshare(CLONE_NEWUSER) < 0) || chroot(".") < 0)
        return fail_errno("enter an empty root");
    return 0;
}

/*
 * The kernel counts threads and descriptors in flight by user, so each worker is a user of its own:
 * the id holds its pid. The random part sets it apart from those of other PID namespaces.
 */
int confine_become_stranger_with(rlim_t most_threads, strings capabilities)
{
    uint8_t random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return fail_errno("choose a user id");
    uint32_t id = FIRST_ID | (uint32_t)random << PID_BITS | (uint32_t)getpid();
    if (setegid(id) < 0) /* not mapped: the runtime itself is in a user namespace */
        id = ID_IN_SMALL_NAMESPACE;
    else if (confine_set_limit(RLIMIT_NPROC, most_threads) < 0)
        return -1;
    return creds_assume(
        &(struct process){.user = {.uid = id, .gid = id},
                          .capabilities = {.effective = capabilities, .permitted = capabilities},
                          .no_new_privileges = true});
}

int confine_become_stranger(rlim_t most_threads)
{
    return confine_become_stranger_with(most_threads, (strings){0});
}

int confine_load(const struct filter *filter)
{
    int no_listener;
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno("set no_new_privs");
    return filter_load(filter, &no_listener);
}
