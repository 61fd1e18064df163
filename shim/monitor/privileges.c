/*
 * What a monitor keeps once a workload runs. It stays root, as it writes the log and the cgroup's
 * files, and it must be trusted like root. The filter narrows what a fault in it can reach: it has
 * no call to run a program, to mount or to load a module. An exec's monitor is a fork of it.
 */
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/kernel/creds.h"
#include "monitor/ports.h"
#include "workers/streams/worker.h"

#define NAMESPACE_FLAGS                                                                           \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | \
     CLONE_NEWNET)

static const struct call_list monitor_calls = {
    /* the log, the state, the cgroup and the files of the sandbox */
    "access chmod faccessat faccessat2 fallocate fchmod fchmodat fchown fchownat fcntl fdatasync "
    "flock fstat "
    "fstatfs fsync ftruncate getdents64 ioctl memfd_create mkdir mkdirat newfstatat open openat "
    "openat2 pipe2 pwrite64 readlink readlinkat rename renameat renameat2 rmdir stat statfs statx "
    "umask unlink unlinkat "
    /* processes and time */
    "clock_nanosleep getegid geteuid getgid gettid getuid kill nanosleep pidfd_open "
    "pidfd_send_signal sched_getaffinity signalfd4 sysinfo wait4 waitid "
    /* commands, syslog and systemd */
    "accept4 bind connect getpeername getsockname getsockopt sendto setsockopt socketpair "
    /* acting with the workload's rights, and confining an exec's stream worker */
    "capget capset chdir chroot close_range dup2 dup3 getresgid getresuid prctl prlimit64 seccomp "
    "set_robust_list setfsgid setfsuid setgroups setresgid setresuid setsid",
    (const struct call_condition[]){
        {"socket", {{0, UINT32_MAX, AF_UNIX}}},
        {"clone", {{0, NAMESPACE_FLAGS, 0}}},
        {0},
    },
    &stream_worker_calls,
};

/* Without root, a worker needs a user namespace to enter its empty root. */
static const struct call_list rootless_calls = {
    "",
    (const struct call_condition[]){{"unshare", {{0, UINT32_MAX, CLONE_NEWUSER}}}, {0}},
    &monitor_calls,
};

/* For opening inbound ports in the engine's network as the workload's servers come up. */
static const struct call_list port_calls = {
    "listen",
    (const struct call_condition[]){
        {"setns", {{1, UINT32_MAX, CLONE_NEWNET}}},
        {"socket", {{0, UINT32_MAX, AF_INET}}},
        {"socket", {{0, UINT32_MAX, AF_INET6}}},
        {0},
    },
    &monitor_calls,
};

static struct filter filter;

int privileges_prepare(const struct plan *plan)
{
    bool may_follow_ports = plan->inbound.followed.ranges.count || plan->inbound.followed.published;
    return confine_compile(geteuid() != 0     ? &rootless_calls
                           : may_follow_ports ? &port_calls
                                              : &monitor_calls,
                           &filter);
}

int privileges_drop(const struct run *run)
{
    static bool filtered;
    strings kept =
        STRINGS("CAP_KILL",                                    /* the workload is another user */
                "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", /* its streams and files */
                "CAP_SETUID", "CAP_SETGID", /* acting as it, and starting workers */
                "CAP_SYS_CHROOT",           /* their empty root */
                "CAP_SYS_PTRACE",           /* its entries in /proc */
                "CAP_SYS_RESOURCE");        /* pipes past root's allowance */
    if (run_is_main(run) && ports_are_followed())
        strings_extend(&kept, STRINGS("CAP_SYS_ADMIN", "CAP_NET_BIND_SERVICE"));
    if (creds_keep_only(kept) < 0 || (!filtered && confine_load(&filter) < 0))
        return fail_within("confine the monitor");
    filtered = true;
    return 0;
}
