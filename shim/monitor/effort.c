#include "monitor/effort.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "base/units.h"
#include "monitor/members.h"

enum {
    NAMES_PER_SYSTEM_MS = 250, /* on disk, making a name takes over twice as long */
    TICK_MS = 10,
    ROUNDING_MS = 5 * TICK_MS, /* /proc rounds each process's times down */
    LONGEST_PAUSE_MS = 50,     /* the meter looks at least this often while files are written */
    BYTES_PER_US = FAST_WRITER_BYTES_PER_MS / 1000,
};

/* What the execs' supervisors add to the count, in memory that they share with the main one. */
static struct {
    _Atomic uint64_t bytes, cpu_ms, system_ms;
} * added;

int effort_start(void)
{
    return (added = shared_memory(sizeof *added)) ? 0 : -1;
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

/* A process's counters pass to the parent that reaps it, and an exec's is outside the sandbox. */
void effort_end_exec(const struct run *exec)
{
    AUTO_BUFFER struct buffer children = {0};
    if (read_file(AT_FDCWD, "/proc/thread-self/children", 4096, &children) < 0)
        return;
    const char *folder = arena_format("/proc/%" PRIu64, number_after(children.data, ""));
    uint64_t bytes = 0, system_ms = member_counters(folder).system_ms + TICK_MS;
    if (!add_written(folder, &bytes))
        return;
    added->bytes += bytes;
    added->system_ms += system_ms < exec->exit.cpu_ms ? system_ms : exec->exit.cpu_ms + 1;
    added->cpu_ms += exec->exit.cpu_ms;
}

struct effort effort_so_far(const void *owner)
{
    const struct run *run = owner;
    const struct sandbox *sandbox = run->sandbox;
    /* Under a delegate, fallocate does not come here. */
    if (sandbox->delegation.folder)
        return (struct effort){clock_monotonic_ms() << 28, clock_monotonic_ms() << 16};
    struct effort effort = {added->bytes, added->system_ms * NAMES_PER_SYSTEM_MS};
    const char *init = arena_format("/proc/%d", sandbox->state.init.pid);
    bool ended = sandbox->news->ending;
    uint64_t used_ms = cgroup_cpu_ns(&sandbox->state.cgroups) / 1000000;
    uint64_t seen_ms = added->cpu_ms + ROUNDING_MS, unknown_ms = 0;
    strings members = members_list(sandbox);
    EACH(folder, members) {
        struct member_counters counters = member_counters(*folder);
        seen_ms += counters.own_cpu_ms + counters.reaped_cpu_ms;
        effort.names += counters.system_ms * NAMES_PER_SYSTEM_MS;
        if (add_written(*folder, &effort.bytes))
            continue;
        /* Without root, init's counters are known only from its report of the exit. */
        if (ended && text_equal(*folder, init))
            effort.bytes += run->exit.written_bytes;
        else
            unknown_ms += counters.own_cpu_ms + counters.reaped_cpu_ms;
    }
    /* Of a child that no one waited for, only the cgroup remembers anything: its CPU time. */
    uint64_t lost_ms = used_ms > seen_ms ? used_ms - seen_ms : 0;
    effort.bytes += (unknown_ms + lost_ms) * FAST_WRITER_BYTES_PER_MS;
    effort.names += lost_ms * NAMES_PER_SYSTEM_MS;
    return effort;
}

/* Programs extend a file by reserving all of it again. This is a guess, as the file may change. */
static uint64_t not_yet_allocated(const struct seccomp_notif *call)
{
    uint64_t length = call->data.args[3], end = call->data.args[2] + length;
    struct statx file;
    if (statx(AT_FDCWD, arena_format("/proc/%u/fd/%d", call->pid, (int)call->data.args[0]),
              AT_STATX_DONT_SYNC, STATX_BLOCKS, &file) < 0)
        return length;
    uint64_t missing = end > file.stx_blocks * 512 ? end - file.stx_blocks * 512 : 0;
    return missing < length ? missing : length;
}

/*
 * fallocate takes space far faster than any write and moves no counter, so the filter sends it
 * here. The file may be one in memory, so a call is too long only if neither limit has room for it.
 */
int effort_reserve(const struct run *run, const struct seccomp_notif *call, uint64_t *resume_ms)
{
    static uint64_t busy_until_us;
    const uint64_t *limits = run->sandbox->limits;
    uint64_t length = call->data.args[3], now_ms = clock_monotonic_ms();
    *resume_ms = 0;
    if (length > INT64_MAX)
        return EINVAL;
    if (length > limits[LIMIT_DISK] &&
        (length > limits[LIMIT_MEMORY] || limits[LIMIT_MEMORY] == UNLIMITED))
        return ENOSPC;
    added->bytes += length;
    if (busy_until_us < now_ms * 1000)
        busy_until_us = now_ms * 1000;
    busy_until_us += not_yet_allocated(call) / BYTES_PER_US;
    if (busy_until_us > (now_ms + LONGEST_PAUSE_MS) * 1000)
        busy_until_us = (now_ms + LONGEST_PAUSE_MS) * 1000;
    if (busy_until_us / 1000 > now_ms)
        *resume_ms = busy_until_us / 1000;
    return 0;
}
