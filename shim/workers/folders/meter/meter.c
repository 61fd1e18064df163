/* How the meter confines itself. It reads nothing of the workload's before the last step. */
#include "workers/folders/meter/meter.h"

#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/fanotify.h>
#include <sys/ioctl.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/thread.h"
#include "lib/kernel/confine.h"
#include "lib/kernel/creds.h"

enum {
    MAX_TASKS = 3 /* two threads, and the child that witness.c starts */
};

/*
 * Nothing here writes to a file. The conditions leave CAP_SYS_ADMIN no use but marks and the
 * sandbox's namespaces. A mark on a whole filesystem must ask for FAN_CREATE, which the kernel
 * allows only to groups that report names, so no descriptor of a host's file can come with an
 * event.
 */
static const struct call_list disk_calls = {
    "fstat fstatfs getdents64 geteuid getuid kcmp lseek newfstatat openat "
    "openat2 readlinkat stat statx wait4",
    (const struct call_condition[]){
        {"fanotify_init", {{0, FAN_REPORT_FID, FAN_REPORT_FID}}},
        {"fanotify_mark", {{1, FAN_MARK_FILESYSTEM, 0}}},
        {"fanotify_mark", {{1, FAN_MARK_FLUSH, FAN_MARK_FLUSH}}},
        {"fanotify_mark", {{2, FAN_CREATE, FAN_CREATE}}},
        {"ioctl", {{1, UINT32_MAX, FS_IOC_FSGETXATTR}}},
        {"setns", {{1, UINT32_MAX, CLONE_NEWPID}}},
        {"clone", {{0, UINT32_MAX, CLONE_VM | CLONE_VFORK | CLONE_FILES}}},
        {0},
    },
    NULL,
};

static const struct call_list usage_calls = {
    "capget capset rseq rt_sigaction set_robust_list sysinfo",
    (const struct call_condition[]){
        {"setns", {{1, UINT32_MAX, CLONE_NEWIPC}}},
        {"clone", {{0, CLONE_THREAD, CLONE_THREAD}}},
        {0},
    },
    &disk_calls,
};

static int leave_monitor(const struct meter_setup *setup, struct disk_meter *disk,
                         struct meter_channels channels)
{
    const int own[] = {channels.disk, channels.usage, setup->root, setup->mounts,
                       setup->cpu_counter};
    descriptor_list keep = disk ? disk_meter_descriptors(disk) : (descriptor_list){0};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        *LIST_ADD(&keep) = own[i];
    shared_memory_keep(setup->ledger);
    return confine_leave_parent("agentsbx-meter", keep.items, keep.count);
}

/* Without root, the capabilities come from the sandbox's user namespace, and count only there. */
static int change_user(const struct meter_setup *setup, bool is_root, strings capabilities)
{
    AUTO_CLOSE int mounts = setup->mounts;
    if (is_root) {
        strings for_now = STRINGS("CAP_SYS_CHROOT");
        strings_extend(&for_now, capabilities);
        return confine_become_stranger_with(MAX_TASKS, for_now);
    }
    AUTO_CLOSE int owner = ioctl(mounts, NS_GET_USERNS);
    return setns(owner, CLONE_NEWUSER) < 0 ? fail_errno("enter the sandbox's user namespace") : 0;
}

static int enter_root(int root)
{
    if (fchdir(root) < 0 || chroot(".") < 0)
        return fail_errno("enter the sandbox's root");
    struct statfs proc;
    if (statfs("/proc", &proc) < 0 || proc.f_type != PROC_SUPER_MAGIC)
        return fail("the sandbox has no /proc");
    return 0;
}

static strings needed_capabilities(const struct meter_setup *setup, bool is_root, bool admin)
{
    strings names = is_root ? STRINGS("CAP_DAC_READ_SEARCH") : (strings){0};
    /* For the open files and the counters in /proc. A delegate's would lead to the host's root. */
    if (!setup->delegated || setup->usage)
        strings_add(&names, "CAP_SYS_PTRACE");
    if (admin)
        strings_add(&names, "CAP_SYS_ADMIN");
    return names;
}

static int start_usage_thread(const struct meter_setup *setup, int channel, bool is_root)
{
    struct usage_meter *usage = NEW(struct usage_meter);
    *usage = (struct usage_meter){.setup = *setup->usage,
                                  .channel = channel,
                                  .capabilities = needed_capabilities(setup, is_root, false)};
    return thread_start(usage_meter_run, usage) < 0 ? fail_errno("start a thread") : 0;
}

static int confine(const struct meter_setup *setup, struct disk_meter *disk,
                   struct meter_channels channels)
{
    bool is_root = geteuid() == 0, marks = disk && disk_meter_has_marks(disk);
    strings capabilities = needed_capabilities(setup, is_root, marks || setup->usage);
    struct filter filter;
    if (leave_monitor(setup, disk, channels) < 0 ||
        confine_compile(setup->usage ? &usage_calls : &disk_calls, &filter) < 0 ||
        members_begin(setup->init, setup->cpu_counter, setup->delegated ? NULL : setup->ledger) < 0)
        return -1;
    if ((disk && disk_meter_detach(disk) < 0) || confine_set_limit(RLIMIT_CORE, 0) < 0 ||
        change_user(setup, is_root, capabilities) < 0 || enter_root(setup->root) < 0 ||
        creds_keep_only(capabilities) < 0 || confine_load(&filter) < 0)
        return -1;
    if (!setup->usage)
        return 0;
    /* That thread takes CAP_SYS_ADMIN along, and keeps it until it has joined the IPC namespace. */
    if (start_usage_thread(setup, channels.usage, is_root) < 0)
        return -1;
    return creds_keep_only(needed_capabilities(setup, is_root, marks));
}

void meter_main(const struct meter_setup *setup, struct disk_meter *disk,
                struct meter_channels channels)
{
    if (confine(setup, disk, channels) < 0) {
        error_wrap("start the meter");
        channel_send_failure(channels.disk);
        channel_send_failure(channels.usage);
        _exit(1);
    }
    if (!disk)
        fd_wait(-1, -1); /* until the other thread ends the process */
    else
        disk_meter_run(disk, channels.disk);
    _exit(0);
}
