#include "commands/report/danger.h"

#include <string.h>

static const struct {
    const char *names, *danger;
} syscall_dangers[] = {
    {"unshare setns clone3 chroot pivot_root mount umount umount2 fsopen fsconfig fsmount fspick "
     "open_tree move_mount mount_setattr",
     "namespaces and mounts open up kernel code that only root reaches otherwise"},
    {"io_uring_setup io_uring_enter io_uring_register",
     "io_uring operations bypass the syscall filter"},
    {"ptrace process_vm_readv process_vm_writev pidfd_getfd process_madvise kcmp",
     "it reaches into other processes"},
    {"keyctl add_key request_key", "kernel keyrings are shared with the host"},
    {"bpf perf_event_open userfaultfd modify_ldt personality socketcall",
     "it is a common step in kernel exploits"},
    {"splice vmsplice tee", "bugs in it have let read-only files be written"},
    {"openat2", "the filter cannot see its mode, so setuid files could be made"},
    {"open_by_handle_at name_to_handle_at", "file handles ignore the sandbox's root"},
    {"init_module finit_module delete_module kexec_load kexec_file_load reboot swapon swapoff acct "
     "quotactl quotactl_fd syslog iopl ioperm settimeofday clock_settime clock_adjtime adjtimex "
     "fanotify_init",
     "it administers the host, which ordinary code has no reason to do"},
};

static const char *syscall_danger(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(syscall_dangers); i++)
        if (strings_contain(strings_split(syscall_dangers[i].names, " "), name))
            return syscall_dangers[i].danger;
    return NULL;
}

const char *danger_of(enum need_kind kind, const char *name)
{
    switch (kind) {
    case NEED_SYSCALL:
        return syscall_danger(name);
    case NEED_DESTINATION:
        if (name[0] == '[' || !name[strspn(name, "0123456789.:")])
            return "a bare address may be the host, its network or a cloud's metadata service";
        return "the code can send that host anything it can read";
    case NEED_PORT:
        return "the code can send anything it can read to whoever can reach that port";
    case NEED_MOUNT:
        return "such a path can give away the host's secrets, or control of it";
    case NEED_SCRATCH:
        return "the code can change the image's files there, for as long as its container lasts";
    case NEED_HOOK:
        return "a hook runs on the host as root, outside the sandbox";
    case NEED_RULE:
        return "code that matches it will run, and only be logged";
    default:
        return NULL;
    }
}
