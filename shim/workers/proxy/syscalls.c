#include "workers/proxy/syscalls.h"

#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "lib/kernel/filter.h"

/* clang-format off */
static const char *const plain_calls[] = {
    /* sockets */
    "accept4", "close", "connect", "poll", "ppoll", "recvfrom", "recvmsg", "sendmsg", "sendto",
    "setsockopt", "shutdown",
    /* the resolver */
    "fstat", "getpid", "getrandom", "getsockname", "lseek", "newfstatat", "openat", "read",
    "sendmmsg", "writev",
    /* threads, memory and time */
    "brk", "clock_gettime", "exit", "exit_group", "futex", "gettimeofday", "madvise", "mremap",
    "munmap", "pread64", "restart_syscall", "rseq", "rt_sigaction", "rt_sigprocmask", "set_robust_list",
    NULL,
};
/* clang-format on */

static condition_list *allow_if(syscall_rules *rules, const char *name)
{
    struct syscall_rule *rule = LIST_ADD(rules);
    *rule = (struct syscall_rule){.names = STRINGS(name), .action = FILTER_ALLOW};
    return &rule->conditions;
}

static void require(condition_list *conditions, uint32_t argument, uint64_t mask, uint64_t value)
{
    *LIST_ADD(conditions) = (struct condition){argument, COMPARE_MASKED_EQ, mask, value};
}

/* TCP and UDP only. Under `sandbox`, AF_UNIX would reach the host's abstract sockets. */
static void allow_socket(syscall_rules *rules, int family, int type)
{
    condition_list *conditions = allow_if(rules, "socket");
    require(conditions, 0, UINT32_MAX, (uint64_t)family);
    require(conditions, 1, (uint32_t) ~(SOCK_CLOEXEC | SOCK_NONBLOCK), (uint64_t)type);
    require(conditions, 2, UINT32_MAX, 0);
}

int proxy_filter_syscalls(enum proxy_role role)
{
    struct syscall_plan plan = {
        .allowlist = {.set = true, .default_action = FILTER_ERRNO, .default_error = {true, ENOSYS}},
    };
    syscall_rules *rules = &plan.allowlist.rules;
    *LIST_ADD(rules) =
        (struct syscall_rule){.names = strings_from(plain_calls), .action = FILTER_ALLOW};
    allow_socket(rules, AF_INET, SOCK_STREAM);
    allow_socket(rules, AF_INET6, SOCK_STREAM);
    if (role == ROLE_INBOUND) {
        allow_if(rules, "bind");
        allow_if(rules, "getpeername");
    } else {
        allow_socket(rules, AF_INET, SOCK_DGRAM);
        allow_socket(rules, AF_INET6, SOCK_DGRAM);
    }
    if (role == ROLE_EGRESS) /* such a pair cannot be connected to anything else */
        require(allow_if(rules, "socketpair"), 1, (uint32_t)~SOCK_CLOEXEC, SOCK_SEQPACKET);
    require(allow_if(rules, "ioctl"), 1, UINT32_MAX, FIONREAD);
    require(allow_if(rules, "mmap"), 2, PROT_EXEC, 0);
    require(allow_if(rules, "mprotect"), 2, PROT_EXEC, 0);
    /* A thread ends with the proxy, and the kernel gives it no new user namespace. */
    require(allow_if(rules, "clone"), 0, CLONE_THREAD, CLONE_THREAD);

    struct filter filter;
    int no_listener;
    return filter_compile(&plan, &filter) < 0 ? -1 : filter_load(&filter, &no_listener);
}
