/* Why a process ended, and the last line that tells its reader what to change. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/process.h"
#include "base/units.h"
#include "lib/kernel/namespaces.h"
#include "monitor/absent.h"
#include "monitor/memory.h"
#include "monitor/run.h"

enum {
    KILLED = 128 + SIGKILL,
    NAMES_IN_LINE = 4,
};

static const char *limit_text(const struct run *run, enum limit limit)
{
    return limit_types[limit].format(run->sandbox->limits[limit]);
}

static const char *first_names(strings names)
{
    strings first = {0};
    for (size_t i = 0; i < names.count && i < NAMES_IN_LINE; i++)
        strings_add(&first, names.items[i]);
    return arena_format("%s%s", strings_join(first, ", "),
                        names.count > first.count ? " and more" : "");
}

/* Adds "COUNT WHAT" lines for a program to read, and returns the names. */
static strings list_blocked(const struct tally *tally, const char *kind, struct buffer *lines)
{
    strings names = {0};
    EACH_TALLY(entry, tally) {
        if (!entry->name)
            continue;
        strings_add(&names, entry->name);
        buffer_format(lines, "%" PRIu64 " %s %s\n", entry->total, kind, entry->name);
    }
    return names;
}

static strings find_obstacles(struct run *run, bool memory_ran_out)
{
    AUTO_BUFFER struct buffer lines = {0};
    strings found = {0};
    strings calls = list_blocked(&run->denials.calls, "syscall", &lines);
    strings hosts = list_blocked(&run->network.refused_hosts, "egress", &lines);
    if (calls.count)
        strings_add(&found, arena_format("the sandbox blocked the system call%s %s",
                                         calls.count > 1 ? "s" : "", first_names(calls)));
    if (hosts.count)
        strings_add(&found, arena_format("the proxy refused %s", first_names(hosts)));
    if (run->network.attempts) {
        buffer_format(&lines, "%" PRIu64 " network \n", run->network.attempts);
        strings_add(&found,
                    run->plan->egress.wanted
                        ? "the sandbox has no network except through the proxy in HTTPS_PROXY"
                        : "the sandbox has no network");
    }
    const struct failed_write *write = &run->verdict.failed_write;
    if (write->error) {
        buffer_format(&lines, "1 write %s\n", write->error);
        strings_add(&found, write->explanation);
    }
    if (run->verdict.refused_forks)
        strings_add(&found, arena_format("the limit of %s processes and threads was reached",
                                         limit_text(run, LIMIT_PIDS)));
    if (memory_ran_out)
        strings_add(&found, arena_format("a process was killed at the memory limit of %s",
                                         limit_text(run, LIMIT_MEMORY)));
    if (run->sandbox->unmapped.count)
        strings_add(&found,
                    arena_format("the filesystem of %s cannot map ids; make it writable by user "
                                 "%u, or run as its owner with --user",
                                 first_names(run->sandbox->unmapped), run->process->host_uid));
    snprintf(run->verdict.outcome.blocked, sizeof run->verdict.outcome.blocked, "%s",
             lines.size ? lines.data : "");
    return found;
}

static void measure(struct run *run)
{
    struct outcome *outcome = &run->verdict.outcome;
    uint64_t cpu_ms = cgroup_cpu_ns(&run->cgroups) / 1000000;
    uint64_t peak = run_is_main(run) ? cgroup_memory_peak(&run->cgroups) : 0;
    outcome->wall_ms = run->exited_ms - run->started_ms;
    outcome->cpu_ms = cpu_ms ? cpu_ms : run->exit.cpu_ms;
    outcome->memory_peak_bytes = peak ? peak : run->exit.memory_peak_bytes;
    outcome->stdout_bytes = run->streams.totals.stdout_bytes;
    outcome->stderr_bytes = run->streams.totals.stderr_bytes;
}

/*
 * Limits that the kernel enforces show only in how the process died. A status alone proves nothing,
 * as any program can exit with it, so 137 counts only if the kernel has killed for memory.
 */
static void blame_kernel_limit(struct run *run, int code, int signal, bool memory_ran_out)
{
    const uint64_t *limits = run->process->limits;
    if (memory_ran_out && code == KILLED)
        memory_stop(run);
    else if (signal == SIGXFSZ && limits[LIMIT_FILE_SIZE] != UNLIMITED)
        run_stop(run, REASON_DISK, limit_types[LIMIT_FILE_SIZE].name,
                 "stopped at the file size limit of %s", format_size(limits[LIMIT_FILE_SIZE]));
}

/* Shells and the JVM catch a signal and exit with the status that it would have given. */
static bool ended_by_caller(const struct run *run, int code)
{
    int signal = code - 128;
    return signal > 0 && signal < NSIG && run->verdict.kill_signals >> (signal - 1) & 1;
}

/* A dying init leaves its namespaces before the kernel kills the rest of the sandbox. */
static bool died_with_sandbox(const struct run *run)
{
    const struct sandbox *sandbox = run->sandbox;
    if (run_is_main(run) || run->exit.status != SIGKILL)
        return false;
    AUTO_CLOSE int mounts = namespace_open(sandbox->state.init.pid, NS_MOUNT);
    return sandbox->news->stop.reason || sandbox->news->ending || mounts < 0;
}

void verdict_begin(struct run *run)
{
    if (run_is_main(run))
        return;
    run->verdict.oom_base = cgroup_oom_kills(&run->sandbox->state.cgroups);
    run->verdict.refused_forks_base = cgroup_refused_forks(&run->sandbox->state.cgroups);
}

void verdict_note_signal(struct run *run, int signal)
{
    run->verdict.kill_signals |= 1ULL << (signal - 1);
}

void verdict_decide(struct run *run)
{
    struct outcome *outcome = &run->verdict.outcome;
    const struct cgroups *cgroups = &run->sandbox->state.cgroups;
    /* Clients read an exec's stderr, and seldom that of the sandbox it died with. */
    bool with_sandbox = died_with_sandbox(run);
    if (with_sandbox && !run->stop.reason)
        run->stop = run->sandbox->news->stop;
    int code = run->stop.reason ? KILLED : process_exit_code(run->exit.status);
    int signal = WIFSIGNALED(run->exit.status) ? WTERMSIG(run->exit.status) : 0;
    bool memory_ran_out = code && cgroup_oom_kills(cgroups) > run->verdict.oom_base;
    uint64_t refused_forks = code ? cgroup_refused_forks(cgroups) : 0;
    run->verdict.refused_forks = refused_forks > run->verdict.refused_forks_base
                                     ? refused_forks - run->verdict.refused_forks_base
                                     : 0;
    measure(run);
    bool killed = with_sandbox || ended_by_caller(run, code);
    bool failed = code && !killed && !run->stop.reason && run->plan->explains_failures;
    if (failed)
        run->verdict.failed_write =
            explain_failed_write(run->plan, run->process, run->verdict.complaints);
    strings obstacles = find_obstacles(run, memory_ran_out);
    const char *absent = failed ? absent_host_file(run) : NULL;
    if (absent)
        strings_add(&obstacles, absent);
    if (run->plan->explains_failures || memory_ran_out)
        blame_kernel_limit(run, code, killed ? 0 : signal, memory_ran_out);

    outcome->reason = run->stop.reason ? run->stop.reason
                      : killed         ? REASON_KILLED
                      : signal         ? REASON_SIGNALED
                                       : REASON_EXITED;
    outcome->exit_code = code;
    if (run->stop.reason && run->plan->explains_failures)
        snprintf(outcome->message, sizeof outcome->message, "%s", run->stop.message);
    else if (code && !killed && obstacles.count && run->plan->explains_failures)
        snprintf(outcome->message, sizeof outcome->message, "%s", strings_join(obstacles, "; "));
}
