/* A group's counters. Safe from any thread. */
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/fd.h"
#include "cgroup/folders.h"

static uint64_t counter(const struct cgroups *cgroups, const char *controller, const char *v1_file,
                        const char *v2_file, const char *key)
{
    if (!folders_are_v2(cgroups))
        return folder_number(folder_v1(cgroups, controller), v1_file, key);
    /* A child has no controllers of its own. */
    char file[NAME_MAX];
    snprintf(file, sizeof file, "%s%s", cgroups->is_child ? "../" : "", v2_file);
    return folder_number(cgroups->unified, file, key);
}

uint64_t cgroup_cpu_ns(const struct cgroups *cgroups)
{
    const char *accounts = folder_v1(cgroups, "cpuacct");
    return accounts ? folder_number(accounts, "cpuacct.usage", NULL)
                    : folder_number(cgroups->unified, "cpu.stat", "usage_usec") * 1000;
}

uint64_t cgroup_memory_peak(const struct cgroups *cgroups)
{
    return counter(cgroups, "memory", "memory.max_usage_in_bytes", "memory.peak", NULL);
}

uint64_t cgroup_oom_kills(const struct cgroups *cgroups)
{
    return counter(cgroups, "memory", "memory.oom_control", "memory.events", "oom_kill");
}

uint64_t cgroup_refused_forks(const struct cgroups *cgroups)
{
    return counter(cgroups, "pids", "pids.events", "pids.events", "max");
}

uint64_t cgroup_task_count(const struct cgroups *cgroups)
{
    if (!cgroups->is_child)
        return folder_number(folder_of(cgroups, "pids"), "pids.current", NULL);
    AUTO_CLOSE int list = cgroup_folder_open(
        folder_of_members(cgroups), cgroups->unified ? "cgroup.threads" : "tasks", O_RDONLY);
    uint64_t lines = 0;
    struct folder_text part;
    for (ssize_t size; list >= 0 && (size = read(list, part.text, sizeof part.text)) > 0;)
        while (size--)
            lines += part.text[size] == '\n';
    return lines;
}
