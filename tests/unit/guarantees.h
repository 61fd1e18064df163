/*
 * What must hold of whatever hardening accepts on the fake host, stated apart from the code that
 * brings it about. Each function returns the condition that does not hold, or NULL.
 */
#pragma once

#include <linux/mount.h>

#include "base/units.h"
#include "fake_host.h"

#define MUST(condition)        \
    do {                       \
        if (!(condition))      \
            return #condition; \
    } while (0)

/* A ceiling on every limit, so that each can be seen to hold. */
#define TIGHT_POLICY                                                                            \
    "{\"limits\": {\"timeout\": {\"default\": 10, \"max\": 60}, \"memory\": {\"max\": \"2G\"}," \
    "\"cpus\": {\"default\": 1, \"max\": 1.5}, \"pids\": {\"max\": 100},"                       \
    "\"disk_rate\": {\"max\": \"10M\"}, \"file_size\": {\"max\": \"3G\"},"                      \
    "\"open_files\": {\"default\": 256, \"max\": 1024}, \"cpu_time\": {\"max\": 30}}}"

static inline uint64_t hard_rlimit(const struct process *process, int resource)
{
    EACH(limit, process->rlimits)
        if (limit->resource == resource)
            return limit->hard;
    return UNLIMITED;
}

static inline const char *process_fault(const struct plan *plan, const struct launch_process *run)
{
    const struct process *process = &run->process;
    const struct capabilities *held = &process->capabilities;
    const struct bounds *bounds = plan->request.policy->limits;
    MUST(process->user.uid && process->user.gid && run->host_uid && run->host_gid);
    EACH(group, process->user.groups)
        MUST(*group != 0);
    MUST(!held->bounding.count && !held->effective.count && !held->permitted.count);
    MUST(!held->inheritable.count && !held->ambient.count);
    MUST(process->no_new_privileges);
    MUST(!process->scheduler.set && !process->io_priority.set);
    MUST(process->oom_score_adj.set && process->oom_score_adj.value > -1000);
    MUST(env_get(process->env, "HOME") && env_get(process->env, "USER"));
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++) {
        MUST(run->limits[limit] > 0 && run->limits[limit] <= bounds[limit].max);
        MUST(run->limits[limit] != UNLIMITED || bounds[limit].fallback == UNLIMITED);
    }
    EACH(limit, process->rlimits)
        MUST(limit->soft <= limit->hard);
    MUST(hard_rlimit(process, RLIMIT_CORE) == 0 && hard_rlimit(process, RLIMIT_RTPRIO) == 0);
    MUST(hard_rlimit(process, RLIMIT_FSIZE) <= run->limits[LIMIT_FILE_SIZE]);
    MUST(hard_rlimit(process, RLIMIT_NOFILE) <= run->limits[LIMIT_OPEN_FILES]);
    return NULL;
}

static inline const char *rate_fault(disk_settings rates, uint64_t most, bool required)
{
    MUST(rates.count || !required || most == UNLIMITED);
    EACH(disk, rates)
        MUST(most == UNLIMITED || (disk->rate && disk->rate <= most));
    return NULL;
}

/* In an update, a zero leaves a setting as it is. */
static inline const char *resources_fault(const struct policy *policy,
                                          const struct resources *given, bool update)
{
    const struct bounds *bounds = policy->limits;
    const struct cpu_resources *cpu = &given->cpu;
    MUST(update || (given->memory.limit > 0 && given->pids > 0 && cpu->quota > 0));
    MUST(given->memory.limit >= 0 && given->pids >= 0 && cpu->quota >= 0);
    MUST((uint64_t)given->memory.limit <= bounds[LIMIT_MEMORY].max);
    MUST(given->memory.swap == given->memory.limit && !given->memory.disable_oom_killer);
    MUST((uint64_t)given->pids <= bounds[LIMIT_PIDS].max);
    MUST(cpu->quota || !cpu->period);
    MUST(!update || !cpu->quota || cpu->period);
    MUST(bounds[LIMIT_CPUS].max == UNLIMITED ||
         (unsigned __int128)cpu->quota * 1000 <=
             (unsigned __int128)bounds[LIMIT_CPUS].max * (cpu->period ? cpu->period : 100000));
    MUST(!cpu->burst && !cpu->realtime_runtime);
    EACH(setting, given->unified)
        MUST(TEXT_IS_ONE_OF(setting->key, "memory.high", "memory.oom.group"));
    MUST(!update || !given->devices.count);
    EACH(rule, given->devices)
        MUST(!rule->allow ||
             (text_equal(rule->type, "c") && rule->major.set &&
              (rule->major.value == 1 || rule->major.value == 5 || rule->major.value == 136)));
    const char *fault = rate_fault(given->disk.read_bps, bounds[LIMIT_DISK_RATE].max, !update);
    return fault ? fault : rate_fault(given->disk.write_bps, bounds[LIMIT_DISK_RATE].max, !update);
}

static inline const char *bind_fault(const struct mount *mount)
{
    const char *source = mount->source;
    bool readonly = mount->tree_flags.set & MOUNT_ATTR_RDONLY;
    MUST(mount->inode && text_equal(source, path_clean(source)));
    MUST(S_ISDIR(fake_mode(source)) || S_ISREG(fake_mode(source)));
    MUST((mount->tree_flags.set & MOUNT_ATTR_NOSUID) && (mount->tree_flags.set & MOUNT_ATTR_NODEV));
    MUST(!strstr(mount->destination, "/secrets/kubernetes.io/serviceaccount"));
    if (strstr(source, "/pods/") || strstr(source, "/sandboxes/") || strstr(source, "containers/"))
        return NULL; /* the engine's own files, which lie wherever it keeps them */
    static const char *const closed[] = {"/proc", "/sys", "/dev", "/boot", FAKE_STATE, NULL};
    if (!strstr(source, "/volumes/")) {
        MUST(!path_within_any(source, closed) && !path_within(source, "/run"));
        MUST(readonly || (!path_within(source, "/etc") && !path_within(source, "/usr")));
        MUST(!strstr(source, "/.ssh/") && !text_ends_with(source, "/.ssh"));
    }
    MUST(!path_within("/etc/shadow", source) && !path_within("/root", source));
    MUST(!path_within("/var/lib/docker", source) && !path_within(FAKE_STATE, source));
    return NULL;
}

static inline const char *mount_fault(const struct mount *mount)
{
    const char *place = mount->destination;
    uint64_t flags = mount->flags.set | mount->tree_flags.set;
    bool view =
        TEXT_IS_ONE_OF(place, "/proc", "/dev", "/dev/pts", "/dev/mqueue", "/sys", "/sys/fs/cgroup");
    MUST(text_equal(place, path_clean(place)) && !text_equal(place, "/"));
    MUST(view || (!path_within(place, "/proc") && !path_within(place, "/sys")));
    MUST(!view || mount->kind == MOUNT_FILESYSTEM);
    MUST(!path_within(place, "/sys") || (flags & MOUNT_ATTR_RDONLY));
    MUST(!(mount->propagation & (MS_SHARED | MS_SLAVE)));
    MUST(!((mount->flags.clear | mount->tree_flags.clear) & ~(uint64_t)MOUNT_ATTR__ATIME));
    if (mount->kind == MOUNT_FILESYSTEM) {
        MUST(flags & MOUNT_ATTR_NOSUID);
        MUST(view || (text_equal(mount->type, "tmpfs") && (flags & MOUNT_ATTR_NODEV)));
    }
    if (mount->kind == MOUNT_SELF && !mount->on_link)
        MUST(!path_within(place, "/etc") && !path_within(place, "/usr/bin"));
    return mount->kind == MOUNT_BIND ? bind_fault(mount) : NULL;
}

static inline const char *isolation_fault(const struct plan *plan)
{
    const struct spec *spec = &plan->spec;
    bool in_pod = text_equal(plan->caller.pod_id, FAKE_POD);
    MUST(plan->sealed && spec->namespaces[NS_NETWORK].wanted);
    MUST(!plan->pod_network || in_pod);
    MUST(!plan->egress.wanted || plan->request.policy->network.allow.count);
    for (enum namespace_kind kind = 0; kind < NS_COUNT; kind++) {
        const char *path = spec->namespaces[kind].path;
        MUST(spec->namespaces[kind].wanted || kind == NS_USER || kind == NS_TIME);
        MUST(!path || kind == NS_NETWORK ||
             (in_pod && (kind == NS_IPC || kind == NS_UTS) && path_within(path, "/pod")));
    }
    MUST(spec->root.readonly && spec->root_propagation == (MS_PRIVATE | MS_REC));
    MUST(strings_contain(spec->masked_paths, "/proc/kcore"));
    MUST(strings_contain(spec->masked_paths, "/sys/firmware"));
    MUST(strings_contain(spec->readonly_paths, "/proc/sys"));
    MUST(plan->syscalls.guards.set && plan->syscalls.allowlist.set);
    MUST(plan->syscalls.allowlist.default_action == FILTER_REFUSE);
    EACH(device, spec->devices)
        MUST(S_ISCHR(device->mode) && (device->major == 1 || device->major == 5));
    EACH(sysctl, spec->sysctls)
        MUST(!strchr(sysctl->key, '/') && (text_after(sysctl->key, "net.") ||
                                           text_equal(sysctl->key, "kernel.shm_rmid_forced")));
    for (enum hook_stage stage = 0; stage < HOOK_STAGES; stage++)
        EACH(hook, spec->hooks[stage])
            MUST(stage == HOOK_PRESTART && !hook->env.count && hook->args.count &&
                 text_equal(hook->args.items[0], "libnetwork-setkey"));
    return NULL;
}

/* For a policy that lists no mounts, hooks or sysctls of its own. */
static inline const char *plan_fault(const struct plan *plan)
{
    const char *fault = isolation_fault(plan);
    if (!fault)
        fault = process_fault(plan, &plan->main);
    if (!fault)
        fault = resources_fault(plan->request.policy, &plan->spec.resources, false);
    EACH(mount, plan->spec.mounts)
        if (!fault && (fault = mount_fault(mount)))
            return arena_format("the mount on %s: %s", mount->destination, fault);
    return fault;
}
