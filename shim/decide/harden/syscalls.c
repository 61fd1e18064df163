/* The allowlist: the policy gives the names, and this file the rules on their arguments. */
#include <fcntl.h>
#include <linux/netlink.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/personality.h>

#include "base/units.h"
#include "decide/harden/steps.h"

/* The kernel reads only the low half of an int, so the high half must not hide a value. */
#define IS(index, value)                            \
    {                                               \
        index, COMPARE_MASKED_EQ, UINT32_MAX, value \
    }
#define MASKED(index, mask, value)            \
    {                                         \
        index, COMPARE_MASKED_EQ, mask, value \
    }
#define HAS(index, bit) MASKED(index, bit, bit)
#define SPACE_IOCTL(number) MASKED(1, 0xffff, 'X' << 8 | (number))

enum {
    MULTIPATH_TCP = 262,
    SOCKET_TYPE = 0xf, /* the rest of that argument is flags */
    NEW_NAMESPACES = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER |
                     CLONE_NEWPID | CLONE_NEWNET,
    MAKES_TMPFILE = O_TMPFILE & ~O_DIRECTORY,
};

struct argument_rule {
    const char *name;
    struct condition conditions[3]; /* those with a mask count */
};

/* A call named here is allowed in these forms only. */
static const struct argument_rule only_forms[] = {
    {"socket", {IS(0, AF_UNIX)}},
    {"socket", {IS(0, AF_INET), MASKED(1, SOCKET_TYPE, SOCK_STREAM), IS(2, 0)}},
    {"socket", {IS(0, AF_INET), MASKED(1, SOCKET_TYPE, SOCK_STREAM), IS(2, IPPROTO_TCP)}},
    {"socket", {IS(0, AF_INET), MASKED(1, SOCKET_TYPE, SOCK_DGRAM), IS(2, 0)}},
    {"socket", {IS(0, AF_INET), MASKED(1, SOCKET_TYPE, SOCK_DGRAM), IS(2, IPPROTO_UDP)}},
    {"socket", {IS(0, AF_INET6), MASKED(1, SOCKET_TYPE, SOCK_STREAM), IS(2, 0)}},
    {"socket", {IS(0, AF_INET6), MASKED(1, SOCKET_TYPE, SOCK_STREAM), IS(2, IPPROTO_TCP)}},
    {"socket", {IS(0, AF_INET6), MASKED(1, SOCKET_TYPE, SOCK_DGRAM), IS(2, 0)}},
    {"socket", {IS(0, AF_INET6), MASKED(1, SOCKET_TYPE, SOCK_DGRAM), IS(2, IPPROTO_UDP)}},
    {"socket", {IS(0, AF_NETLINK), IS(2, NETLINK_ROUTE)}},
    {"socketpair", {IS(0, AF_UNIX)}},
    {"clone", {MASKED(0, NEW_NAMESPACES, 0)}},
    {"personality", {IS(0, PER_LINUX)}},
    {"personality", {IS(0, ADDR_NO_RANDOMIZE)}}, /* sanitizers and debuggers restart with it */
    {"personality", {IS(0, UINT32_MAX)}},        /* only asks */
};

static const struct argument_rule refused_forms[] = {
    /* Typing into a terminal, and loading line disciplines. */
    {"ioctl", {IS(1, TIOCSTI)}},
    {"ioctl", {IS(1, TIOCLINUX)}},
    {"ioctl", {IS(1, TIOCSETD)}},
    /* nosuid does not protect the host from a setuid file in a shared folder. The monitor
     * carries out a refused chmod itself if it only makes a folder setgid. */
    {"chmod", {HAS(1, S_ISUID)}},
    {"chmod", {HAS(1, S_ISGID)}},
    {"fchmod", {HAS(1, S_ISUID)}},
    {"fchmod", {HAS(1, S_ISGID)}},
    {"fchmodat", {HAS(2, S_ISUID)}},
    {"fchmodat", {HAS(2, S_ISGID)}},
    {"fchmodat2", {HAS(2, S_ISUID)}},
    {"fchmodat2", {HAS(2, S_ISGID)}},
    {"creat", {HAS(1, S_ISUID)}},
    {"creat", {HAS(1, S_ISGID)}},
    {"mknod", {HAS(1, S_ISUID)}},
    {"mknod", {HAS(1, S_ISGID)}},
    {"mknodat", {HAS(2, S_ISUID)}},
    {"mknodat", {HAS(2, S_ISGID)}},
    {"open", {HAS(1, O_CREAT), HAS(2, S_ISUID)}},
    {"open", {HAS(1, O_CREAT), HAS(2, S_ISGID)}},
    {"open", {HAS(1, MAKES_TMPFILE), HAS(2, S_ISUID)}},
    {"open", {HAS(1, MAKES_TMPFILE), HAS(2, S_ISGID)}},
    {"openat", {HAS(2, O_CREAT), HAS(3, S_ISUID)}},
    {"openat", {HAS(2, O_CREAT), HAS(3, S_ISGID)}},
    {"openat", {HAS(2, MAKES_TMPFILE), HAS(3, S_ISUID)}},
    {"openat", {HAS(2, MAKES_TMPFILE), HAS(3, S_ISGID)}},
    /* Anyone may make the device 0:0. */
    {"mknod", {MASKED(1, S_IFMT, S_IFCHR)}},
    {"mknod", {MASKED(1, S_IFMT, S_IFBLK)}},
    {"mknodat", {MASKED(2, S_IFMT, S_IFCHR)}},
    {"mknodat", {MASKED(2, S_IFMT, S_IFBLK)}},
    {"renameat2", {HAS(4, RENAME_WHITEOUT)}},
    /* Loads kernel TLS and other protocol modules. */
    {"setsockopt", {IS(1, IPPROTO_TCP), IS(2, TCP_ULP)}},
    /* Were our listener ever closed, the workload's own could approve what we refuse. */
    {"seccomp", {HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)}},
};

/* These are answered as by a kernel that lacks the feature, and not logged. */
static const struct argument_rule absent_forms[] = {
    /* Go tries it for every listener, and falls back. */
    {"socket", {IS(2, MULTIPATH_TCP)}},
    /* A lease would keep the monitor from opening the file to measure or hash it. */
    {"fcntl", {IS(1, F_SETLEASE)}},
    /* Other ways to reserve disk space, which the disk meter would take for someone else's. */
    {"ioctl", {SPACE_IOCTL(40)}}, /* RESVSP */
    {"ioctl", {SPACE_IOCTL(42)}}, /* RESVSP64 */
    {"ioctl", {SPACE_IOCTL(57)}}, /* ZERO_RANGE */
    {"ioctl", {SPACE_IOCTL(32)}}, /* FSSETXATTR, which on XFS sets how much each write reserves */
};

static void add_form(struct seccomp_profile *profile, const struct argument_rule *form,
                     enum filter_action action, int error)
{
    struct syscall_rule rule = {STRINGS(form->name), action, {error != 0, error}, {0}};
    for (size_t i = 0; i < COUNT_OF(form->conditions) && form->conditions[i].value; i++)
        *LIST_ADD(&rule.conditions) = form->conditions[i];
    *LIST_ADD(&profile->rules) = rule;
}

static void add_names(struct seccomp_profile *profile, strings names, enum filter_action action,
                      int error)
{
    *LIST_ADD(&profile->rules) = (struct syscall_rule){names, action, {error != 0, error}, {0}};
}

int plan_syscalls(const struct policy *whole, struct syscall_plan *out)
{
    const struct syscall_policy *policy = &whole->syscalls;
    struct seccomp_profile *guards = &out->guards;
    struct seccomp_profile *list = &out->allowlist;
    if (!whole->harden)
        return 0;
    /* Until the first execve no one holds the listener, so refusing these would hang the start. */
    static const char *const essential[] = {"execve", "exit_group", "read"};
    for (size_t i = 0; i < COUNT_OF(essential); i++)
        if (!strings_contain(policy->allow, essential[i]) ||
            strings_contain(policy->deny, essential[i]))
            return fail("the policy does not allow %s, without which nothing can run",
                        essential[i]);

    *guards = (struct seccomp_profile){.set = true, .default_action = FILTER_ALLOW};
    for (size_t i = 0; i < COUNT_OF(refused_forms); i++)
        add_form(guards, &refused_forms[i], FILTER_REFUSE, 0);
    for (size_t i = 0; i < COUNT_OF(absent_forms); i++)
        add_form(guards, &absent_forms[i], FILTER_ERRNO, EINVAL);

    *list = (struct seccomp_profile){.set = true, .default_action = FILTER_REFUSE};
    add_names(list, policy->deny, FILTER_REFUSE, 0);
    for (size_t i = 0; i < COUNT_OF(only_forms); i++)
        if (strings_contain(policy->allow, only_forms[i].name) &&
            !strings_contain(policy->deny, only_forms[i].name))
            add_form(list, &only_forms[i], FILTER_ALLOW, 0);
    add_names(list, policy->allow, FILTER_ALLOW, 0);
    /* GNU grep and Go do without splice only if it seems not to suit the descriptors. */
    if (strings_contain(policy->probes, "splice"))
        add_names(list, STRINGS("splice"), FILTER_ERRNO, EINVAL);
    add_names(list, policy->probes, FILTER_ERRNO, ENOSYS);
    return 0;
}

static bool always_allows(const struct seccomp_profile *profile, const char *name)
{
    bool allowed = !profile->set || profile->default_action == FILTER_ALLOW;
    EACH(rule, profile->rules) {
        if (!strings_contain(rule->names, name))
            continue;
        if (rule->action != FILTER_ALLOW)
            return false;
        allowed |= !rule->conditions.count;
    }
    return allowed;
}

/*
 * The disk limit needs the monitor to count and pace fallocate. A call that it lets go ahead has
 * passed no further filter, so where the caller's profile might object, the call is absent instead.
 */
static void watch_reservations(struct plan *plan)
{
    static const struct argument_rule reserving = {"fallocate",
                                                   {MASKED(1, FALLOC_FL_PUNCH_HOLE, 0)}};
    if (plan->main.limits[LIMIT_DISK] == UNLIMITED ||
        !strings_contain(plan->request.policy->syscalls.allow, reserving.name))
        return;
    bool wanted = always_allows(&plan->spec.seccomp, reserving.name);
    add_form(&plan->syscalls.guards, &reserving, wanted ? FILTER_REFUSE : FILTER_ERRNO,
             wanted ? 0 : EOPNOTSUPP);
}

int harden_syscalls(struct plan *plan)
{
    plan->syscalls.caller = plan->spec.seccomp;
    if (plan_syscalls(plan->request.policy, &plan->syscalls) < 0)
        return -1;
    if (plan->syscalls.guards.set)
        watch_reservations(plan);
    if (plan->syscalls.allowlist.set && plan->caller.engine != ENGINE_SANDBOX)
        CHANGE(plan, "linux.seccomp", plan->spec.seccomp.set ? "the caller's profile" : "none",
               plan->spec.seccomp.set ? "the allowlist, intersected with it" : "the allowlist",
               "a syscall allowlist");
    return 0;
}
