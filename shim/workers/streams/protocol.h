/*
 * The conversation between a monitor and its stream worker. The monitor gives orders, in this
 * order. Reports come from a process that reads hostile bytes, so monitor/stream_reports.c checks
 * each one.
 *
 *   EXAMINE ─▶  ◀─ RULE..., then EXAMINED or a failure
 *   CARRY ───▶
 *   START ───▶  ◀─ RULE, FULL, LOST or REFUSAL, at any time from here on
 *   DRAIN ───▶  ◀─ perhaps WAITING, then COMPLAINT..., PATH..., TAIL... and DRAINED
 *   FINISH ──▶  ◀─ perhaps WAITING, then FINISHED
 */
#pragma once

#include "base/channel.h"
#include "base/digest.h"
#include "decide/harden/harden.h"

enum stream_order {
    ORDER_EXAMINE = 1, /* uint32_t: which of enum examined_fd are there */
    ORDER_CARRY,       /* uint32_t: which of enum carried_fd are there */
    ORDER_START,       /* the start is logged, so input may flow */
    ORDER_SAY,         /* a line of the runtime's own, at any time after CARRY */
    ORDER_HURRY,       /* the run was stopped: no more input, and no long wait for a reader */
    ORDER_DRAIN,       /* uint32_t: whether the process failed, so that hints are wanted */
    ORDER_FINISH,      /* uint32_t: whether to go on carrying for its background children */
};

enum examined_fd {
    EXAMINED_SCRIPT,
    EXAMINED_SIGNATURE,
    EXAMINED_COPY, /* to be filled with the script once that is verified */
    EXAMINED_FDS,
};

/* Our ends of the workload's streams: either pipes, or a terminal's master three times. */
enum carried_fd {
    CARRIED_IN,
    CARRIED_OUT,
    CARRIED_ERR,
    CARRIED_TERMINAL,
    CARRIED_FDS,
};

enum stream_report_type {
    REPORT_EXAMINED = 1, /* code */
    REPORT_RULE,         /* rule */
    REPORT_FULL,         /* the output has reached its limit */
    REPORT_LOST,         /* error: why the caller's stream took no more */
    REPORT_REFUSAL,      /* text: why the input may not go on */
    REPORT_WAITING,      /* for the reader of the output */
    REPORT_COMPLAINT,    /* complaint */
    REPORT_PATH,         /* path: one that the output names */
    REPORT_TAIL,         /* tail: the next piece of the output's masked end */
    REPORT_DRAINED,      /* totals */
    REPORT_FINISHED,
};

enum {
    MAX_SCRIPT_BYTES = 64 << 20,
    MAX_SIGNATURE_FILE_BYTES = 16 << 10,
    MAX_NAMED_PATHS = 64, /* for each stream */
    MAX_NAMED_PATH_BYTES = 150,
};

/* A piece of code, or all of stdin. The digest is empty if there was none. */
struct code_facts {
    uint64_t bytes;
    struct digest digest;
    char signer[23];
};

/* Every report has this one size. */
union stream_report {
    char text[ERROR_MAX / 2];
    struct code_facts code;
    struct {
        uint32_t index, place; /* in the policy's rules; enum rule_place */
    } rule;
    int32_t error;
    struct {
        uint32_t error, about_folder;
        char paths[MESSAGE_MAX_BODY - 8]; /* separated by spaces */
    } complaint;
    char path[MAX_NAMED_PATH_BYTES + 1];
    struct {
        uint32_t size;
        char bytes[MESSAGE_MAX_BODY - 4];
    } tail;
    struct stream_totals {
        uint64_t stdout_bytes, stderr_bytes;
        struct code_facts input;
    } totals;
};
