/* One supervised process, the main one or an exec, and the parts that watch it. Private to here. */
#pragma once

#include "base/digest.h"
#include "base/loop.h"
#include "decide/harden/writes.h"
#include "lib/state/control.h"
#include "monitor/monitor.h"
#include "monitor/tally.h"
#include "workers/streams/loan.h"

enum phase {
    PHASE_CREATED,
    PHASE_RUNNING,
    PHASE_EMPTYING,   /* it has exited; its other processes are being ended */
    PHASE_DRAINING,   /* its output is on the way out, and shared folders are swept */
    PHASE_EXPLAINING, /* and now the last line */
    PHASE_REPORTED,
};

struct output {
    struct relay relay;
    struct masker *masker, *tail_masker;
    uint64_t bytes; /* as the workload wrote them, up to the limit */
    uint64_t read_at_exit;
    char last_byte;
    struct buffer recent; /* its end, which is read only after a failure */
};

struct input {
    struct relay relay;
    struct loan loan;
    struct hasher hasher;
    struct scanner *scanner;
    bool held; /* it is the program, and nothing passes until all of it is judged */
    struct buffer hold;
};

struct code_facts {
    struct digest digest;
    uint64_t bytes;
    bool known;
    const char *signer;
};

struct run {
    struct sandbox *sandbox;
    const struct hardened *plan;
    const struct policy *policy;
    const struct launch_process *process;
    struct cgroups cgroups; /* it and its descendants */
    int marker;
    bool made_ready;
    bool owes_exit; /* its start is in the log and its exit is not */

    struct loop loop;
    struct watch parent, client, signals, deadline, heartbeat, cpu_clock, ending, sweep, flush;
    struct watch sweep_alarm;
    const char *sweep_notice; /* what was made harmless in the shared folders, or "" */
    enum phase phase;
    const char *program;
    struct failure *missing_program; /* why there is none */
    struct code_facts code;
    struct rule_place {
        const char *where; /* NULL until the rule matches */
        bool logged;
    } * rule_places; /* one for each of the policy's rules */

    struct outer_streams outer;
    struct input input;
    struct output out, err; /* with a terminal, `out` carries both */
    int terminal;           /* the master of the workload's, or -1 */
    int console;            /* listens for the terminal that a delegate makes, or -1 */
    mask_list output_masks;

    struct buffer tail;

    struct watch listener;
    struct tally denials;
    uint64_t denial_window_ms, denials_in_window;
    struct watch program_watch;
    struct tally programs;
    struct watch network_clock;
    uint64_t network_base, network_attempts, network_logged;
    struct tally refused_hosts;
    struct watch disk;
    uint64_t flush_interval_ms;

    uint64_t started_ms, exited_ms, oom_base, refused_forks_base, refused_forks;
    uint64_t drain_progress;
    uint64_t kill_signals; /* a bit for each that a caller sent */
    struct exit_report exit;
    struct stop stop;
    struct failed_write failed_write;
    struct outcome outcome;
};

/* run.c */
void run_init(struct run *run, struct sandbox *sandbox, const struct launch_process *process,
              int parent, int client);
/* Finds the program and judges the code. Nothing is logged yet. */
int run_prepare(struct run *run);
/* Has the workload forked and confined, up to its execve. run_start does it if no one has. */
int run_make_ready(struct run *run);
int run_start(struct run *run);
void run_signal(struct run *run, int signal, bool to_group);
/* Ends it and all its descendants. The first reason given stands. */
void run_stop(struct run *run, const char *reason, const char *limit, const char *format, ...)
    PRINTF_LIKE(4);
void run_stop_on_failure(struct run *run); /* for the recorded failure */
/* Logs the recorded failure, which kept the process from starting, and leaves it in place. */
void run_abort(struct run *run, int exit_code);
/* One turn of the loop. */
void run_turn(struct run *run);
void run_watch(struct run *run, struct watch *watch, int fd,
               void (*ready)(void *run, short events));
bool run_is_main(const struct run *run);

/* deadline.c */
void deadline_start(struct run *run);
void deadline_note_exec(struct run *exec); /* it was running until now */
/* An exec or inbound traffic has come, so idle time counts anew. It makes no system call. */
void run_note_use(struct run *run);

/* journal.c: records during a run. One that cannot be written stops it. */
void journal_begin(const struct run *run, struct audit_record *record, enum audit_event event);
int journal_commit(struct run *run, struct audit_record *record);
int journal_start(struct run *run);
void journal_soon(struct run *run); /* there are new counts */
void journal_flush(void *run, short events);
void journal_exit(struct run *run);

/* ending.c */
void ending_begin(struct run *run, struct exit_report report);
void ending_advance(struct run *run);
void ending_tick(void *owner, short events);
/* For a process that never started. */
void ending_unstarted(struct run *run, int exit_code);
/* verdict.c: fills in run->outcome. */
void verdict_decide(struct run *run);

/* streams.c and input.c. `inner` gets the workload's descriptors. */
int streams_open(struct run *run, int inner[MESSAGE_MAX_FDS]);
int streams_take_console(struct run *run);
void streams_resize(struct run *run);
bool streams_drained(struct run *run);
/* Lets out what the masks were holding back. */
void streams_settle(struct run *run);
void streams_say(struct run *run, const char *message);
void streams_discard(struct run *run);
/* With `lingering`, the pipes that background processes still hold go on being carried. */
void streams_finish(struct run *run, bool lingering);
bool streams_are_open(const struct run *run);
void input_start(struct run *run, int source, int sink);
void input_finish(struct run *run);

/* tripwire.c */
int tripwire_check_code(struct run *run);
struct scanner *tripwire_scan_stdin(struct run *run);
int tripwire_verify(struct run *run, const char *signature, const char *data, size_t size);
void tripwire_behaviour(struct run *run, const char *syscall); /* NULL for a network attempt */
void tripwire_log(struct run *run);

/* The watchers. */
int find_program(struct run *run);
int scratch_claim(const struct run *run);
int scratch_disarm(const struct run *run); /* after an exit */
void sweeps_start(struct run *run);
void sweeps_request(struct run *run);
void denials_start(struct run *run, int listener);
void denials_flush(struct run *run);
int programs_start(struct run *run);
void programs_flush(struct run *run);
int network_start(struct run *run);
void network_flush(struct run *run);
void network_finish(struct run *run);
int quota_start(struct run *run); /* CPU time and disk */
int quota_before_exec(struct run *main);
void quota_finish(struct run *run);

/* requests.c and exec.c */
void requests_start(struct run *run, int control);
void requests_stop(void);
int request_start(struct run *run);
int exec_fork(struct run *main, int client, struct message *request);
int stand_ins_add(struct message *request);
void stand_ins_await(void);
