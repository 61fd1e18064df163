/*
 * One monitored process, the main one or an exec. Private to this folder. Each part below belongs
 * to the file of its name, and the others use it through the functions beside it.
 */
#pragma once

#include "base/loop.h"
#include "decide/harden/writes.h"
#include "lib/state/control.h"
#include "monitor/monitor.h"
#include "monitor/tally.h"
#include "workers/streams/protocol.h"

struct run;

/* streams.c: the monitor's end of the stream worker. */
struct stream_link {
    struct watch channel, silence;
    struct known_worker {
        pid_t pid;
        int pidfd;
    } worker;
    struct outer_streams outer; /* those that the monitor still needs */
    int terminal;               /* the master of the workload's, or -1 */
    int console;                /* listens for the terminal that a delegate makes, or -1 */
    uint32_t awaited;           /* the report that answers the last order, or 0 */
    bool has_input, merged, reader_is_slow, finished;
    struct stream_totals totals;
    struct buffer tail;
};
int streams_start(struct run *run, struct outer_streams outer);
/* Takes the descriptors, and waits for the worker's answer. */
int streams_examine(struct run *run, int fds[EXAMINED_FDS]);
/* Fills in the workload's descriptors, and returns how many there are. */
int streams_open(struct run *run, int inner[MESSAGE_MAX_FDS]);
int streams_begin_input(struct run *run);
void streams_resize(struct run *run);
void streams_say(struct run *run, const char *message);
void streams_hurry(struct run *run);
/* These two take time, during which streams_are_busy. With `lingering`, the pipes that background
 * processes still hold go on being carried. */
void streams_drain(struct run *run, bool failed);
void streams_finish(struct run *run, bool lingering);
bool streams_are_busy(const struct run *run);
void streams_let_go(struct run *run);

/* journal.c: records during a run. One that cannot be written stops it. */
struct journal {
    int marker;
    bool owes_exit; /* its start is in the log and its exit is not */
    struct watch flush;
    uint64_t flush_interval_ms;
};
void journal_begin(const struct run *run, struct audit_record *record, enum audit_event event);
int journal_commit(struct run *run, struct audit_record *record);
int journal_start(struct run *run);
void journal_soon(struct run *run); /* there are new counts */
void journal_flush(void *run, short events);
void journal_exit(struct run *run);

/* tripwire.c: the code, and the policy's rules. */
struct tripwire {
    struct code_facts code;
    struct rule_match {
        enum rule_place place;
        bool matched, logged;
    } * matches; /* one for each rule */
};
int tripwire_check_code(struct run *run);
void tripwire_trip(struct run *run, const struct rule *rule, enum rule_place place);
void tripwire_behaviour(struct run *run, const char *syscall); /* NULL for a network attempt */
void tripwire_log(struct run *run);

/* deadline.c */
struct deadline {
    struct watch timer, heartbeat;
};
void deadline_start(struct run *run);
void deadline_note_exec(struct run *exec); /* it was running until now */
/* An exec or inbound traffic has come, so idle time counts anew. It makes no system call. */
void run_note_use(struct run *run);

/* denials.c */
struct denials {
    struct watch listener;
    struct tally calls;
    uint64_t window_ends_ms, in_window;
};
void denials_start(struct run *run, int listener);
void denials_flush(struct run *run);

/* program_log.c */
struct program_log {
    struct watch starts;
    struct tally paths;
};
int programs_start(struct run *run);
void programs_flush(struct run *run);

/* network.c */
struct network_watch {
    struct watch clock;
    uint64_t base, attempts, logged;
    struct tally refused_hosts;
};
int network_start(struct run *run);
void network_flush(struct run *run);
void network_finish(struct run *run);

/* verdict.c: why the process ended. */
struct findings {
    uint64_t oom_base, refused_forks_base, refused_forks;
    uint64_t kill_signals;     /* a bit for each that a caller sent */
    complaint_list complaints; /* these two are hints from the output */
    strings named_paths;
    struct failed_write failed_write;
    struct outcome outcome;
};
void verdict_begin(struct run *run);
void verdict_note_signal(struct run *run, int signal);
void verdict_decide(struct run *run);

enum phase {
    PHASE_CREATED,
    PHASE_RUNNING,
    PHASE_EMPTYING,   /* it has exited; its other processes are being ended */
    PHASE_DRAINING,   /* its output is on the way out, and shared folders are swept */
    PHASE_EXPLAINING, /* and now the last line */
    PHASE_REPORTED,
};

struct run {
    struct sandbox *sandbox;
    const struct plan *plan;
    const struct policy *policy;
    const struct launch_process *process;
    struct cgroups cgroups; /* it and its descendants */
    const char *program;
    struct failure *missing_program; /* why there is none */

    struct loop loop;
    struct watch parent, client, signals, ending;
    enum phase phase;
    bool made_ready;
    uint64_t started_ms, exited_ms;
    struct exit_report exit;
    struct stop stop;

    struct stream_link streams;
    struct journal journal;
    struct tripwire tripwire;
    struct deadline deadline;
    struct denials denials;
    struct program_log programs;
    struct network_watch network;
    struct findings verdict;
    struct watch cpu_clock, disk, sweep, sweep_alarm;
    const char *sweep_notice; /* what was made harmless in the shared folders, or "" */
};

/* run.c */
void run_init(struct run *run, struct sandbox *sandbox, const struct launch_process *process,
              int parent, int client, int marker);
/* Finds the program and judges the code. Nothing is logged yet. */
int run_prepare(struct run *run);
/* Has the workload forked and confined, up to its execve. run_start does it if no one has. */
int run_make_ready(struct run *run);
int run_start(struct run *run);
void run_signal(struct run *run, int signal, bool to_group);
/* Ends it and all its descendants. The first reason given stands. */
void run_stop(struct run *run, enum exit_reason reason, const char *limit, const char *format, ...)
    PRINTF_LIKE(4);
void run_stop_on_failure(struct run *run); /* for the recorded failure */
/* Logs the recorded failure, which kept the process from starting, and leaves it in place. */
void run_abort(struct run *run, int exit_code);
/* One turn of the loop. */
void run_turn(struct run *run);
void run_watch(struct run *run, struct watch *watch, int fd,
               void (*ready)(void *run, short events));
bool run_is_main(const struct run *run);

/* ending.c */
void ending_begin(struct run *run, struct exit_report report);
void ending_advance(struct run *run);
void ending_tick(void *owner, short events);
/* For a process that never started. */
void ending_unstarted(struct run *run, int exit_code);

/* privileges.c. The filter is compiled early, and put in force as the first workload starts. */
int privileges_prepare(const struct plan *plan);
int privileges_drop(const struct run *run);

int find_program(struct run *run);
int scratch_claim(const struct run *run);
int scratch_disarm(const struct run *run); /* after an exit */
void sweeps_start(struct run *run);
void sweeps_request(struct run *run);
int quota_start(struct run *run); /* CPU time and disk */
int quota_before_exec(struct run *main);
void quota_finish(struct run *run);

/* requests.c, exec.c and exec_parents.c */
void requests_start(struct run *run, int control);
void requests_stop(void);
int request_start(struct run *run);
int exec_fork(struct run *main, int client, struct message *message);
void exec_parents_add(int pidfd); /* takes it */
void exec_parents_await(void);
