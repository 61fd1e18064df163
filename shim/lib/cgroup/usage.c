/* A group's counters. Safe from any thread. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fd.h"
#include "lib/cgroup/folders.h"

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

int cgroup_cpu_open(const struct cgroups *cgroups)
{
    const char *accounts = folder_v1(cgroups, "cpuacct");
    return accounts ? cgroup_folder_open(accounts, "cpuacct.usage", O_RDONLY)
                    : cgroup_folder_open(cgroups->unified, "cpu.stat", O_RDONLY);
}

uint64_t cgroup_cpu_read_ns(int counter)
{
    char text[64] = "";
    if (counter < 0 || pread(counter, text, sizeof text - 1, 0) < 0)
        return 0;
    const char *microseconds = text_after(text, "usage_usec "); /* v2's first line */
    return microseconds ? strtoull(microseconds, NULL, 10) * 1000 : strtoull(text, NULL, 10);
}

uint64_t cgroup_cpu_ns(const struct cgroups *cgroups)
{
    AUTO_CLOSE int counter = cgroup_cpu_open(cgroups);
    return cgroup_cpu_read_ns(counter);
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
