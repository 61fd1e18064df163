/* The compiled syscall filter, run by a small BPF interpreter. */
#include "config_support.h"

#include <linux/audit.h>
#include <linux/netlink.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <netinet/tcp.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "decide/harden/harden.h"
#include "lib/kernel/filter.h"
#include "lib/spec/readers.h"

#define ALLOWED SECCOMP_RET_ALLOW
#define LOGGED SECCOMP_RET_USER_NOTIF /* the monitor records it, and answers */
#define ERROR(number) (SECCOMP_RET_ERRNO | (number))
#define HIGH_BITS 0xffffffff00000000

static struct filter filter;

static bool jumps(const struct sock_filter *step, uint32_t value)
{
    switch (BPF_OP(step->code)) {
    case BPF_JEQ:
        return value == step->k;
    case BPF_JGT:
        return value > step->k;
    case BPF_JGE:
        return value >= step->k;
    default:
        assert_int_equal(BPF_OP(step->code), BPF_JSET);
        return value & step->k;
    }
}

static uint32_t interpret(const struct filter *program, struct seccomp_data call)
{
    uint32_t value = 0;
    for (size_t at = 0;; at++) {
        assert_true(at < program->length);
        const struct sock_filter *step = &program->code[at];
        if (step->code == (BPF_RET | BPF_K))
            return step->k;
        if (step->code == (BPF_LD | BPF_W | BPF_ABS)) {
            assert_true(step->k <= sizeof call - sizeof value);
            memcpy(&value, (char *)&call + step->k, sizeof value);
        } else if (step->code == (BPF_ALU | BPF_AND | BPF_K)) {
            value &= step->k;
        } else if (step->code == (BPF_JMP | BPF_JA)) {
            at += step->k;
        } else {
            assert_int_equal(step->code & ~0xf0, BPF_JMP | BPF_K);
            at += jumps(step, value) ? step->jt : step->jf;
        }
    }
}

static struct seccomp_data native(int number)
{
    return (struct seccomp_data){.nr = number, .arch = seccomp_arch_native()};
}

static uint32_t answer(const char *name, const uint64_t *args)
{
    struct seccomp_data call = native(syscall_number(name));
    assert_true(call.nr >= 0);
    memcpy(call.args, args, sizeof call.args);
    return interpret(&filter, call);
}
#define assert_answer(expected, name, ...) \
    assert_int_equal(answer(name, (uint64_t[6]){__VA_ARGS__}), expected)

/* `profile` is the caller's, or NULL. */
static struct filter compiled(const char *overlay, const struct json *profile)
{
    struct syscall_plan plan = {0};
    struct filter program;
    if (profile)
        assert_ok(seccomp_read(profile, &plan.caller));
    assert_ok(plan_syscalls(policy_with(overlay), &plan));
    assert_ok(filter_compile(&plan, &program));
    return program;
}

static const struct json *dockers_profile(void)
{
    return json_get(json_get(captured("docker26-systemd"), "linux"), "seccomp");
}

TEST(every_number_gets_the_policys_answer)
{
    const struct syscall_policy *lists = &policy_with("{}")->syscalls;
    filter = compiled("{}", NULL);
    assert_true(filter.flags & SECCOMP_FILTER_FLAG_NEW_LISTENER);
    for (int number = 0; number < 2048; number++) {
        const char *name = syscall_name(number);
        uint32_t expected = strings_contain(lists->allow, name)    ? ALLOWED
                            : strings_contain(lists->probes, name) ? ERROR(ENOSYS)
                                                                   : LOGGED;
        if (TEXT_IS_ONE_OF(name, "socket", "socketpair"))
            expected = LOGGED; /* family 0 is none of the allowed forms */
        if (text_equal(name, "splice") && expected == ERROR(ENOSYS))
            expected = ERROR(EINVAL); /* the only answer that its users fall back on */
        assert_int_equal(interpret(&filter, native(number)), expected);
    }
}

TEST(a_policy_adds_and_denies)
{
    filter = compiled("{'syscalls':{'allow':['ptrace','splice','bpf','fchmodat2'],"
                      "'deny':['bpf','getpid','socket','tee']}}",
                      NULL);
    assert_answer(ALLOWED, "ptrace", 0);
    assert_answer(ALLOWED, "splice", 0);
    assert_answer(ALLOWED, "fchmodat2", 3, 0, 0755);
    assert_answer(LOGGED, "fchmodat2", 3, 0, 04755);
    assert_answer(LOGGED, "bpf", 0);
    assert_answer(LOGGED, "getpid", 0);
    assert_answer(LOGGED, "socket", AF_UNIX);
    assert_answer(LOGGED, "tee", 0);
    assert_fails(
        plan_syscalls(policy_with("{'syscalls':{'deny':['execve']}}"), NEW(struct syscall_plan)),
        "does not allow execve");
}

static const struct form {
    uint32_t expected;
    const char *name;
    uint64_t args[6];
} forms[] = {
    {ALLOWED, "socket", {AF_UNIX, SOCK_SEQPACKET}},
    {ALLOWED, "socket", {AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK}},
    {ALLOWED, "socket", {AF_INET6, SOCK_DGRAM, IPPROTO_UDP}},
    {ALLOWED, "socket", {AF_NETLINK, SOCK_RAW, NETLINK_ROUTE}},
    {LOGGED, "socket", {AF_INET, SOCK_RAW}},
    {LOGGED, "socket", {AF_INET, SOCK_STREAM, IPPROTO_SCTP}},
    {LOGGED, "socket", {AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER}},
    {LOGGED, "socket", {AF_VSOCK, SOCK_STREAM}},
    {LOGGED, "socket", {AF_PACKET, SOCK_DGRAM}},
    {LOGGED, "socket", {AF_ALG, SOCK_SEQPACKET}},
    {ALLOWED, "socketpair", {AF_UNIX}},
    {LOGGED, "socketpair", {AF_TIPC}},
    {ALLOWED, "clone", {CLONE_VM | CLONE_THREAD | CLONE_SIGHAND}},
    {LOGGED, "clone", {CLONE_NEWUSER | SIGCHLD}},
    {LOGGED, "clone", {CLONE_NEWNET}},
    {ALLOWED, "personality", {0x40000}},
    {LOGGED, "personality", {0x440000}},
    {ALLOWED, "ioctl", {0, TCGETS}},
    {LOGGED, "ioctl", {0, TIOCSTI}},
    {LOGGED, "ioctl", {0, TIOCLINUX}},
    {ALLOWED, "fchmod", {3, 01777}},
    {LOGGED, "fchmod", {3, 04755}},
    {LOGGED, "fchmodat", {3, 0, 02755}},
    {ALLOWED, "openat", {3, 0, O_CREAT, 0755}},
    {ALLOWED, "openat", {3, 0, O_RDONLY | O_DIRECTORY, 06755}}, /* the mode is not read */
    {LOGGED, "openat", {3, 0, O_CREAT, 04755}},
    {LOGGED, "openat", {3, 0, O_TMPFILE, 02755}},
    {ALLOWED, "mknodat", {3, 0, S_IFIFO | 0600}},
    {LOGGED, "mknodat", {3, 0, S_IFCHR}},
    {LOGGED, "mknodat", {3, 0, S_IFREG | 04000}},
    {LOGGED, "renameat2", {3, 0, 3, 0, RENAME_WHITEOUT}},
    {ALLOWED, "setsockopt", {3, IPPROTO_TCP, TCP_NODELAY}},
    {LOGGED, "setsockopt", {3, IPPROTO_TCP, TCP_ULP}},
    {ALLOWED, "seccomp", {SECCOMP_SET_MODE_FILTER}},
    {LOGGED, "seccomp", {SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER}},
};

/* The kernel ignores the high half of an int, so the filter must too. */
static void assert_forms(void)
{
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        for (int variant = 0; variant < 1 << 6; variant++) {
            struct form form = forms[i];
            for (size_t arg = 0; arg < COUNT_OF(form.args); arg++)
                form.args[arg] |= variant >> arg & 1 ? HIGH_BITS : 0;
            if (answer(form.name, form.args) != form.expected)
                fprintf(stderr, "form %zu, of %s, with high bits %#x\n", i, form.name, variant);
            assert_int_equal(answer(form.name, form.args), form.expected);
        }
    }
}

TEST(argument_rules_hold_whatever_the_high_bits)
{
    filter = compiled("{}", NULL);
    assert_forms();
    filter = compiled("{}", parsed("{'defaultAction':'SCMP_ACT_ALLOW'}"));
    assert_forms();
}

TEST(foreign_abis_get_enosys)
{
    const uint32_t foreign[] = {AUDIT_ARCH_I386, AUDIT_ARCH_ARM, 0};
    const struct json *profiles[] = {NULL, dockers_profile()};
    for (size_t i = 0; i < COUNT_OF(profiles); i++) {
        filter = compiled("{}", profiles[i]);
        for (int number = 0; number < 600; number++) {
            for (size_t abi = 0; abi < COUNT_OF(foreign); abi++)
                assert_int_equal(
                    interpret(&filter, (struct seccomp_data){.nr = number, .arch = foreign[abi]}),
                    ERROR(ENOSYS));
            const int x32 = 0x40000000;
            assert_int_equal(interpret(&filter, native(x32 | number)),
                             seccomp_arch_native() == AUDIT_ARCH_X86_64 ? ERROR(ENOSYS) : LOGGED);
        }
    }
}

#define STRICTER_PROFILE                                                          \
    "{'defaultAction':'SCMP_ACT_ALLOW','syscalls':["                              \
    "{'names':['getppid','mount','no_such_call'],'action':'SCMP_ACT_ERRNO',"      \
    "'errnoRet':13},{'names':['sync','ioctl'],'action':'SCMP_ACT_KILL_PROCESS'}," \
    "{'names':['kill'],'action':'SCMP_ACT_ERRNO','args':["                        \
    "{'index':1,'value':9,'op':'SCMP_CMP_EQ'},{'index':1,'value':19,'op':'SCMP_CMP_EQ'}]}]}"

TEST(a_caller_can_be_stricter_and_our_denials_come_first)
{
    filter = compiled("{}", parsed(STRICTER_PROFILE));
    assert_answer(ERROR(EACCES), "getppid", 0);
    assert_answer(SECCOMP_RET_KILL_PROCESS, "sync", 0);
    assert_answer(ERROR(EPERM), "kill", 1, SIGKILL);
    assert_answer(ERROR(EPERM), "kill", 1, SIGSTOP);
    assert_answer(ALLOWED, "kill", 1, SIGTERM);
    assert_answer(LOGGED, "mount", 0);
    assert_answer(LOGGED, "ioctl", 0, TIOCSTI);
    assert_answer(LOGGED, "ptrace", 0);
}

static void assert_joined(const struct filter *ours, const struct filter *theirs,
                          struct seccomp_data call)
{
    uint32_t first = interpret(ours, call);
    assert_int_equal(interpret(&filter, call), first == ALLOWED ? interpret(theirs, call) : first);
}

TEST(the_joined_filter_is_ours_and_then_the_callers)
{
    const struct json *profiles[] = {
        dockers_profile(),
        json_get(json_get(captured("kubernetes-pause"), "linux"), "seccomp"),
        parsed(STRICTER_PROFILE),
        parsed("{'defaultAction':'SCMP_ACT_LOG'}"),
        parsed("{'defaultAction':'SCMP_ACT_KILL','syscalls':[{'names':['read','bpf','socket'],"
               "'action':'SCMP_ACT_ALLOW'}]}"),
        /* 65535 is what joins the programs, and no profile may spell it. */
        parsed("{'defaultAction':'SCMP_ACT_TRACE','defaultErrnoRet':65535}"),
    };
    struct filter ours = compiled("{}", NULL);
    for (size_t i = 0; i < COUNT_OF(profiles); i++) {
        struct filter theirs = compiled("{'harden':false}", profiles[i]);
        filter = compiled("{}", profiles[i]);
        for (int number = 0; number < 600; number++)
            assert_joined(&ours, &theirs, native(number));
        for (size_t form = 0; form < COUNT_OF(forms); form++) {
            struct seccomp_data call = native(syscall_number(forms[form].name));
            memcpy(call.args, forms[form].args, sizeof call.args);
            assert_joined(&ours, &theirs, call);
        }
    }
}

TEST(the_kernel_agrees_with_the_interpreter)
{
    filter = compiled("{'syscalls':{'deny':['getpgid']}}", parsed(STRICTER_PROFILE));
    filter.flags = 0; /* with no listener, a logged call fails with ENOSYS */
    pid_t child = fork();
    if (child == 0) {
        int listener;
        bool control = syscall(SYS_getppid) >= 0 && syscall(SYS_getpgid, 0) >= 0;
        bool loaded = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                      filter_load(&filter, &listener) == 0 && syscall(SYS_getpid) > 0;
        bool theirs = syscall(SYS_getppid) < 0 && errno == EACCES;
        bool ours = syscall(SYS_getpgid, 0) < 0 && errno == ENOSYS;
        syscall(SYS_exit_group, control | loaded << 1 | theirs << 2 | ours << 3);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, W_EXITCODE(0xf, 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_number_gets_the_policys_answer),
        cmocka_unit_test(a_policy_adds_and_denies),
        cmocka_unit_test(argument_rules_hold_whatever_the_high_bits),
        cmocka_unit_test(foreign_abis_get_enosys),
        cmocka_unit_test(a_caller_can_be_stricter_and_our_denials_come_first),
        cmocka_unit_test(the_joined_filter_is_ours_and_then_the_callers),
        cmocka_unit_test(the_kernel_agrees_with_the_interpreter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
