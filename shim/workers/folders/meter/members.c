#include "workers/folders/meter/members.h"

#include <ctype.h>
#include <dirent.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/amounts.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "lib/cgroup/cgroup.h"

#define INIT "/proc/1"

enum {
    NAMES_PER_SYSTEM_MS = 250, /* on disk, making a name takes over twice as long */
    ROUNDING_MS = 50,          /* /proc rounds each process's times down */
};

static struct {
    int init_stat; /* from the host's /proc, since without root the sandbox's hides init */
    int cpu_counter;
    const struct effort_ledger *ledger;
} known;

int members_begin(pid_t init, int cpu_counter, const struct effort_ledger *ledger)
{
    known.cpu_counter = cpu_counter;
    known.ledger = ledger;
    known.init_stat = open(arena_format("/proc/%d/stat", init), O_RDONLY | O_CLOEXEC);
    return known.init_stat < 0 ? fail_errno("open init's counters") : 0;
}

strings members_list(void)
{
    strings folders = STRINGS(INIT);
    DIR *entries = opendir("/proc");
    if (!entries)
        return folders;
    for (struct dirent *entry; (entry = readdir(entries));)
        if (isdigit((unsigned char)entry->d_name[0]) && !text_equal(entry->d_name, "1"))
            strings_add(&folders, path_from("/proc", entry->d_name));
    closedir(entries);
    return folders;
}

/* Without a cgroup there is no cheap way to tell, so the sandbox is taken to be always running. */
uint64_t members_cpu_ns(void)
{
    return known.cpu_counter < 0 ? clock_monotonic_ms() : cgroup_cpu_read_ns(known.cpu_counter);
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
    char line[1024] = "";
    uint64_t field[FIELDS] = {0};
    bool is_init = text_equal(folder, INIT);
    AUTO_CLOSE int own = is_init ? -1 : open(path_from(folder, "stat"), O_RDONLY | O_CLOEXEC);
    const char *at = pread(is_init ? known.init_stat : own, line, sizeof line - 1, 0) < 0
                         ? NULL
                         : strrchr(line, ')');
    for (size_t i = 0; i < FIELDS && at && (at = strchr(at + 1, ' ')); i++)
        field[i] = strtoull(at, NULL, 10);
    uint64_t tick_ms = 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
    return (struct member_counters){
        .reaped_cpu_ms = (field[REAPED_USER] + field[REAPED_SYSTEM]) * tick_ms,
        .cpu_ms =
            (field[USER] + field[SYSTEM] + field[REAPED_USER] + field[REAPED_SYSTEM]) * tick_ms,
        .system_ms = (field[SYSTEM] + field[REAPED_SYSTEM]) * tick_ms,
        .faults = field[FAULTS] + field[REAPED_FAULTS],
    };
}

/* Not access(), which would leave out the meter's capabilities. */
bool member_is_open(const char *folder)
{
    struct stat root;
    return stat(path_from(folder, "root"), &root) == 0;
}

const char *member_live_thread(const char *folder)
{
    const char *found = folder;
    DIR *threads = member_is_open(folder) ? NULL : opendir(path_from(folder, "task"));
    for (struct dirent *entry; threads && (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            found = arena_format("%s/task/%s", folder, entry->d_name);
    if (threads)
        closedir(threads);
    return found;
}

/* Adds what a process has written or dirtied through a mapping. False if that cannot be read. */
static bool add_written(const char *folder, uint64_t *bytes)
{
    AUTO_BUFFER struct buffer io = {0};
    if (read_file(AT_FDCWD, path_from(folder, "io"), 4096, &io) < 0)
        return false;
    uint64_t by_calls = number_after(io.data, "wchar:");
    uint64_t to_disk = number_after(io.data, "\nwrite_bytes:");
    *bytes += by_calls > to_disk ? by_calls : to_disk;
    return true;
}

/* Sets *guessed if some process's writes could only be bounded by its CPU time. */
static struct effort add_up_effort(const struct effort_ledger *ledger, bool *guessed)
{
    struct effort effort = {ledger->bytes, ledger->system_ms * NAMES_PER_SYSTEM_MS};
    bool has_exited = ledger->has_exited;
    uint64_t used_ms = cgroup_cpu_read_ns(known.cpu_counter) / 1000000;
    uint64_t seen_ms = ledger->cpu_ms + ROUNDING_MS, unknown_ms = 0;
    strings members = members_list();
    EACH(folder, members) {
        struct member_counters counters = member_counters(*folder);
        seen_ms += counters.cpu_ms;
        effort.names += counters.system_ms * NAMES_PER_SYSTEM_MS;
        if (add_written(*folder, &effort.bytes))
            continue;
        /* Without root, init's counters are known only from its report of the exit. */
        if (has_exited && text_equal(*folder, INIT))
            effort.bytes += ledger->init_bytes;
        else
            unknown_ms += text_equal(*folder, INIT) ? counters.reaped_cpu_ms : counters.cpu_ms;
    }
    *guessed = unknown_ms;
    /* Of a child that no one waited for, only the cgroup remembers anything: its CPU time. */
    uint64_t lost_ms = excess(used_ms, seen_ms);
    effort.bytes += (unknown_ms + lost_ms) * FAST_WRITER_BYTES_PER_MS;
    effort.names += lost_ms * NAMES_PER_SYSTEM_MS;
    return effort;
}

/*
 * Without root, a process's counters cannot be read between its exit and the report of it. A guess
 * would let others' writes be charged for good, so that moment is waited out. One wait in vain is
 * the last, or a workload could slow the meter down.
 */
struct effort members_effort(void)
{
    enum {
        WAIT_MS = 2,
        MOST_WAITS = 100,
    };
    static bool waited_in_vain;
    bool guessed;
    if (!known.ledger)
        return (struct effort){clock_monotonic_ms() << 28, clock_monotonic_ms() << 16};
    struct effort effort = add_up_effort(known.ledger, &guessed);
    for (int waits = 0; guessed && !waited_in_vain && waits < MOST_WAITS; waits++) {
        fd_wait(-1, WAIT_MS);
        effort = add_up_effort(known.ledger, &guessed);
    }
    waited_in_vain |= guessed;
    return effort;
}

uint64_t number_after(const char *text, const char *key)
{
    const char *found = text ? strstr(text, key) : NULL;
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}
