/*
 * The hash chain. Every line ends
 *
 *     ,"seq":N,"prev":"HASH OF RECORD N-1","hash":"SHA-256 OF THE LINE UP TO ,"hash""}
 */
#pragma once

#include "base/buffer.h"
#include "base/digest.h"
#include "lib/audit/folder.h"

#define CHAIN_STATE_FILE ".chain"

enum {
    AUDIT_VERSION = 1,
    AUDIT_MAX_LINE = 128 << 10, /* also fits one datagram to syslog */
    CHAIN_MAX_TRAILER = 192,
};

struct link {
    uint64_t seq; /* from 1 */
    struct digest hash;
};

/* What the first record follows: number 0, with a hash of zeros. */
struct link chain_origin(void);
bool is_hash(const char *text);

/* Ends an unclosed JSON object as the record after `head`, with a newline. Returns its link. */
struct link chain_seal(struct buffer *line, const struct link *head);

struct trailer {
    struct link link;
    struct digest prev;
    size_t hashed; /* how many bytes of the line the hash covers */
};
/* `line` is without its newline. */
bool chain_read_trailer(const char *line, size_t size, struct trailer *out);

/* Where the chain ends. It spares writers a search, and is rebuilt from the log when lost. */
struct chain_state {
    struct link head;
    uint64_t size; /* of the day's file */
    struct day day;
    struct day retention_ran; /* the day on which it last did */
};
bool chain_read_state(int fd, struct chain_state *out);
bool chain_write_state(int fd, const struct chain_state *state); /* sets errno only */
