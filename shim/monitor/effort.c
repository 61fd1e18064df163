#include "monitor/effort.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/units.h"

enum {
    LONGEST_PAUSE_MS = 50, /* the meter looks at least this often while files are written */
    BYTES_PER_US = FAST_WRITER_BYTES_PER_MS / 1000,
};

static struct effort_ledger *ledger;

const struct effort_ledger *effort_ledger(void)
{
    return ledger ? ledger : (ledger = shared_memory(sizeof *ledger));
}

/* A process's counters pass to the parent that reaps it, and an exec's is outside the sandbox. */
void effort_end_exec(const struct run *exec)
{
    ledger->bytes += exec->exit.written_bytes;
    ledger->system_ms += exec->exit.system_ms + 1;
    ledger->cpu_ms += exec->exit.cpu_ms;
}

void effort_end_main(const struct run *main)
{
    ledger->init_bytes = main->exit.written_bytes;
    ledger->has_exited = true;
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
    ledger->bytes += length;
    if (busy_until_us < now_ms * 1000)
        busy_until_us = now_ms * 1000;
    busy_until_us += not_yet_allocated(call) / BYTES_PER_US;
    if (busy_until_us > (now_ms + LONGEST_PAUSE_MS) * 1000)
        busy_until_us = (now_ms + LONGEST_PAUSE_MS) * 1000;
    if (busy_until_us / 1000 > now_ms)
        *resume_ms = busy_until_us / 1000;
    return 0;
}
