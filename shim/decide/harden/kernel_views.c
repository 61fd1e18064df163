/* What the workload sees of the kernel: /proc, /sys, /dev and its devices. */
#include <linux/mount.h>

#include "base/units.h"
#include "decide/harden/steps.h"

static const char *const masked[] = {
    "/proc/acpi",
    "/proc/asound",
    "/proc/interrupts",
    "/proc/kcore",
    "/proc/keys",
    "/proc/latency_stats",
    "/proc/sched_debug",
    "/proc/scsi",
    "/proc/timer_list",
    "/proc/timer_stats",
    "/sys/devices/virtual/powercap",
    "/sys/firmware",
    NULL,
};
static const char *const readonly[] = {"/proc/bus",           "/proc/fs", "/proc/irq", "/proc/sys",
                                       "/proc/sysrq-trigger", NULL};

enum {
    LOCKED = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC,
    WITH_DEVICES = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC,
};

static void add_view(mount_list *mounts, const char *type, const char *destination, uint64_t flags,
                     const char *options)
{
    *LIST_ADD(mounts) = (struct mount){.destination = destination,
                                       .type = type,
                                       .source = type,
                                       .flags = {flags, 0},
                                       .options = strings_split(options, ",")};
}

static void require_paths(struct plan *plan, const char *field, strings *list, strings asked,
                          const char *const *required)
{
    strings added = {0};
    strings_extend(list, asked);
    for (; *required; required++)
        if (!strings_contain(asked, *required))
            strings_add(&added, *required);
    strings_extend(list, added);
    if (added.count && plan->caller.engine != ENGINE_SANDBOX)
        CHANGE(plan, field, "not listed", strings_join(added, " "),
               "they reveal or steer the host");
}

int harden_kernel_views(struct plan *plan)
{
    struct spec *spec = &plan->spec;
    mount_list mounts = {0};
    /* hidepid hides init, and with it the engine's network in /proc/1/net. */
    add_view(&mounts, "proc", "/proc", LOCKED, "hidepid=invisible");
    add_view(&mounts, "tmpfs", "/dev", MOUNT_ATTR_NOSUID, "mode=755,size=65536k");
    add_view(&mounts, "devpts", "/dev/pts", WITH_DEVICES,
             "newinstance,ptmxmode=0666,mode=0620,max=1024");
    /* Engines bring their own, in the size that the caller chose. `sandbox` has no such flag, and
     * its memory limit is bound enough. */
    bool bounded =
        plan->caller.engine == ENGINE_SANDBOX && plan->main.limits[LIMIT_MEMORY] != UNLIMITED;
    if (!mount_covering(plan, "/dev/shm"))
        add_view(&mounts, "tmpfs", "/dev/shm", LOCKED,
                 bounded ? "mode=1777" : "mode=1777,size=65536k");
    bool delegated = plan->request.policy->delegate.path;
    bool whole = plan->caller.engine != ENGINE_SANDBOX && !delegated;
    if (whole)
        add_view(&mounts, "mqueue", "/dev/mqueue", LOCKED, "");
    EACH(mount, spec->mounts)
        *LIST_ADD(&mounts) = *mount;
    /* Last, so that init can mount the rest while the network and the cgroups are being made. */
    add_view(&mounts, "sysfs", "/sys", LOCKED | MOUNT_ATTR_RDONLY, "");
    mounts.items[mounts.count - 1].point_only = delegated;
    if (!delegated)
        add_view(&mounts, "cgroup", "/sys/fs/cgroup", LOCKED | MOUNT_ATTR_RDONLY, "");
    spec->mounts = mounts;

    spec->readonly_paths = (strings){0};
    require_paths(plan, "linux.maskedPaths", &spec->masked_paths, plan->request.spec->masked_paths,
                  masked);
    require_paths(plan, "linux.readonlyPaths", &spec->readonly_paths,
                  plan->request.spec->readonly_paths, readonly);
    return 0;
}

device_list default_devices(void)
{
    static struct device devices[] = {
        {"/dev/null", S_IFCHR | DEFFILEMODE, 1, 3, 0, 0},
        {"/dev/zero", S_IFCHR | DEFFILEMODE, 1, 5, 0, 0},
        {"/dev/full", S_IFCHR | DEFFILEMODE, 1, 7, 0, 0},
        {"/dev/random", S_IFCHR | DEFFILEMODE, 1, 8, 0, 0},
        {"/dev/urandom", S_IFCHR | DEFFILEMODE, 1, 9, 0, 0},
        {"/dev/tty", S_IFCHR | DEFFILEMODE, 5, 0, 0, 0},
    };
    return (device_list){devices, COUNT_OF(devices)};
}

static void allow_device(device_rules *rules, const char *type, int64_t major, int64_t minor,
                         const char *access)
{
    *LIST_ADD(rules) = (struct device_rule){true, type, {true, major}, {true, minor}, access};
}

int harden_devices(struct plan *plan)
{
    enum {
        ANY = -1,
        TTY_MAJOR = 5,
        PTMX_MINOR = 2,
        PTS_MAJOR = 136,
    };
    const struct spec *asked = plan->request.spec;
    device_list devices = {0};
    device_rules rules = {0};
    *LIST_ADD(&rules) = (struct device_rule){.allow = false};
    if (!plan->request.policy->harden) {
        EACH(device, asked->devices)
            *LIST_ADD(&devices) = *device;
        EACH(rule, asked->resources.devices)
            *LIST_ADD(&rules) = *rule;
        /* As with runc, a node may be made, and the rules decide whether it can be opened. */
        allow_device(&rules, "c", ANY, ANY, "m");
        allow_device(&rules, "b", ANY, ANY, "m");
    } else if (asked->devices.count) {
        CHANGE(plan, "linux.devices",
               asked->devices.count == 1 ? asked->devices.items[0].path
                                         : arena_format("%zu devices", asked->devices.count),
               "none", "no devices");
    }

    device_list defaults = default_devices();
    EACH(device, defaults) {
        *LIST_ADD(&devices) = *device;
        allow_device(&rules, "c", device->major, device->minor, "rwm");
    }
    allow_device(&rules, "c", TTY_MAJOR, PTMX_MINOR, "rwm");
    allow_device(&rules, "c", PTS_MAJOR, ANY, "rwm");
    plan->spec.devices = devices;
    plan->spec.resources.devices = rules;
    return 0;
}
