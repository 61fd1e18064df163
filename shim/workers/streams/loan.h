/*
 * Lends the workload a stdin that the caller goes on using, as a shell does in
 * `while read name; do agentsbx sandbox -- true; done <list`. One lot at a time is copied to the
 * workload's pipe. Only the bytes that the workload reads are then taken from the source.
 */
#pragma once

#include "workers/streams/relay.h"

enum loan_kind {
    LOAN_NONE,
    LOAN_FILE,
    LOAN_PIPE,
    LOAN_SOCKET,
};

struct loan {
    enum loan_kind kind;
    struct relay *relay;
    struct buffer unread; /* the rest of the lot */
    int copy[2];          /* a pipe, through which another is peeked at */
};

/* Takes over a relay, if its source is of a kind above. Otherwise the others do nothing. */
int loan_prepare(struct loan *loan, struct relay *relay);
/*
 * Call it once the relay has its sink, a pipe whose signals go to this process. From then on each
 * read by the workload raises SIGIO, and the owner answers with loan_settle.
 */
int loan_start(struct loan *loan);
void loan_settle(struct loan *loan);
void loan_end(struct loan *loan);
