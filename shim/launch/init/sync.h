/*
 * The conversation with a workload's parent: init, or for an exec a small process outside the PID
 * namespace, which joins in at ENTER. Any other message, or an early end, aborts the launch.
 *
 *   creator ── NETWORK ───▶ init                      the workload's, if the creator makes it
 *   creator ── CONFINED ──▶ init                      id maps and cgroups exist
 *   creator ── NETWORK ───▶ init                      the engine's, likewise
 *   creator ◀── MOUNTED ─── init                      only if hooks are to run
 *   creator ── HOOKS_RAN ─▶ init
 *                           init ─── READY ──▶ monitor
 *                         parent ◀── ENTER ─── monitor    only for an exec
 *                         parent ◀── PREPARE ─ monitor    the workload is forked and confined
 *                       workload ◀── GO ────── monitor    the audit record is written
 *                         parent ── LISTENER ▶ monitor
 *                         parent ── STARTED ─▶ monitor
 *                         parent ◀── SIGNAL ── monitor    any number
 *                         parent ─ SIGNALLED ▶ monitor    only for an exec, any number
 *                         parent ── EXITED ──▶ monitor
 *                         parent ◀── DONE ──── monitor    output and log are complete
 */
#pragma once

#include "base/channel.h"

enum sync_message {
    SYNC_CONFINED = 1, /* pid_t: init's, as the engine sees it */
    SYNC_NETWORK,      /* fds: the namespace */
    SYNC_MOUNTED,
    SYNC_HOOKS_RAN,
    SYNC_READY,   /* fds: enum ready_fd */
    SYNC_PREPARE, /* the program's path; fds: the workload's descriptors, from 0 up */
    SYNC_GO,
    SYNC_LISTENER, /* fds: the seccomp listener, if there is one */
    SYNC_STARTED,
    SYNC_SIGNAL,    /* struct signal_order */
    SYNC_EXITED,    /* struct exit_report */
    SYNC_DONE,      /* int32_t: the code to exit with. It may come in place of PREPARE or GO. */
    SYNC_ENTER,     /* see entry.c */
    SYNC_SIGNALLED, /* int32_t: a signal that the parent has received */
};

/* Under the policy `unconfined` only the first two are sent. */
enum ready_fd {
    READY_ROOT,
    READY_MOUNTS,  /* held so that init's exit does not wait for the namespace to be torn down */
    READY_NETWORK, /* the workload's namespace */
    READY_IPV4_COUNTERS,
    READY_IPV6_COUNTERS, /* absent if the kernel has no IPv6 */
    READY_FDS,
};

struct signal_order {
    int32_t signal;
    uint32_t to_group; /* as a terminal would send it */
};

struct exit_report {
    int32_t status; /* from wait */
    uint64_t cpu_ms, system_ms, memory_peak_bytes, written_bytes;
};
