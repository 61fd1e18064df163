/* What the parts of the stream worker share. Private to this folder. */
#pragma once

#include "workers/streams/examine.h"
#include "workers/streams/loan.h"
#include "workers/streams/worker.h"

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
    struct code_facts facts;
    bool held; /* it is the program, and nothing passes until all of it is judged */
    struct buffer hold;
};

struct streams {
    struct examiner examiner;
    const struct policy *policy;
    const struct launch_process *process;
    struct loop loop;
    struct watch monitor, reads, patience;
    struct input input;
    struct output out, err; /* with a terminal, `out` carries both */
    mask_list output_masks;
    struct buffer tail;
    uint64_t written_before; /* at the last look for progress */
    int terminal;            /* the master of the workload's, or -1 */
    uint32_t order;          /* ORDER_DRAIN or ORDER_FINISH while it is being carried out, or 0 */
    unsigned waits;
    bool order_flag, told_of_wait;
    bool stopped, full, lingering, awaits_line;
};

/* worker.c. `report` may be NULL. */
void streams_report(struct streams *streams, enum stream_report_type type,
                    const union stream_report *report);
/* Has the run stopped for the recorded failure. */
void streams_refuse(struct streams *streams);
void streams_fail(struct streams *streams);

/* input.c and output.c. Each is prepared while the worker can still open files. */
int input_prepare(struct streams *streams, int source, bool lend);
int input_start(struct streams *streams, int sink);
void input_finish(struct streams *streams);

void output_prepare(struct streams *streams, struct output *output, int sink);
void output_say(struct streams *streams, const char *message);
/* Whether all is out. With `to_the_end`, that includes what the workload's pipes still hold. */
bool output_drain(struct streams *streams, bool to_the_end);
/* Lets out what the masks were holding back. */
void output_settle(struct streams *streams);
void output_discard(struct streams *streams);
void output_finish(struct streams *streams, bool lingering);
bool output_is_open(const struct streams *streams);

/* hints.c: what the output of a failed run says of the cause. */
void hints_report(struct streams *streams);
