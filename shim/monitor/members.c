#include "monitor/members.h"

#include <ctype.h>
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"

/* Without a cgroup, the sandbox's own /proc is the list. Init is hidden there, so is added. */
static strings list_own_proc(const struct sandbox *sandbox)
{
    const char *proc = arena_format("/proc/self/fd/%d/proc", sandbox->ready[READY_ROOT]);
    strings folders = STRINGS(arena_format("/proc/%d", sandbox->state.init.pid));
    DIR *entries = opendir(proc);
    if (!entries)
        return folders;
    for (struct dirent *entry; (entry = readdir(entries));)
        if (isdigit((unsigned char)entry->d_name[0]) && !text_equal(entry->d_name, "1"))
            strings_add(&folders, path_from(proc, entry->d_name));
    closedir(entries);
    return folders;
}

strings members_list(const struct sandbox *sandbox)
{
    if (!cgroup_exists(&sandbox->state.cgroups))
        return list_own_proc(sandbox);
    strings folders = {0};
    pid_list pids = {0};
    cgroup_pids(&sandbox->state.cgroups, &pids);
    EACH(pid, pids)
        strings_add(&folders, arena_format("/proc/%d", *pid));
    return folders;
}

struct member_counters member_counters(const char *folder)
{
    /* The fields of /proc/PID/stat, counted from the one after the name. */
    enum {
        FAULTS = 7,
        REAPED_FAULTS,
        USER = 11,
        SYSTEM,
        REAPED_USER,
        REAPED_SYSTEM,
        FIELDS
    };
    AUTO_BUFFER struct buffer line = {0};
    uint64_t field[FIELDS] = {0};
    const char *at = read_file(AT_FDCWD, path_from(folder, "stat"), 4096, &line) < 0 || !line.size
                         ? NULL
                         : strrchr(line.data, ')');
    for (size_t i = 0; i < FIELDS && at && (at = strchr(at + 1, ' ')); i++)
        field[i] = strtoull(at, NULL, 10);
    uint64_t tick_ms = 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
    return (struct member_counters){
        .own_cpu_ms = (field[USER] + field[SYSTEM]) * tick_ms,
        .reaped_cpu_ms = (field[REAPED_USER] + field[REAPED_SYSTEM]) * tick_ms,
        .system_ms = (field[SYSTEM] + field[REAPED_SYSTEM]) * tick_ms,
        .faults = field[FAULTS] + field[REAPED_FAULTS],
    };
}

uint64_t number_after(const char *text, const char *key)
{
    const char *found = text ? strstr(text, key) : NULL;
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}
