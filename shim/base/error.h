/*
 * Failures. A function that fails records one sentence and returns -1 (or NULL). Callers pass the
 * failure up, and the command prints it once. Like errno, the failure belongs to the thread.
 * The sentence is for people: code that must tell failures apart asks for the kind.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

enum {
    ERROR_MAX = 1024
};

enum failure_kind {
    FAILURE_OTHER,
    FAILURE_NO_PROGRAM,  /* the program to run does not exist */
    FAILURE_BAD_PROGRAM, /* it exists, and cannot be run */
    FAILURE_PEER_GONE,   /* the other end of a channel has ended */
    FAILURE_NOT_RUNNING, /* the sandbox has no monitor to ask */
    FAILURE_KINDS,
};

struct failure {
    uint32_t kind;       /* enum failure_kind */
    uint32_t after_name; /* for a program's failure, where the text goes on after its name */
    int32_t cause;       /* errno at the time */
    uint32_t from_peer;  /* another process reported it through a channel */
    char text[ERROR_MAX];
};

void error_set(int cause, const char *format, ...) PRINTF_LIKE(2);
void error_wrap(const char *format, ...) PRINTF_LIKE(1);
void error_set_kind(enum failure_kind kind);
/* `exec: "NAME"` and then `rest`, the form that engines expect of a program that does not start. */
void error_set_program(int cause, enum failure_kind kind, const char *name, const char *rest);

const char *error_text(void);
bool error_is(enum failure_kind kind);
bool error_is_from_peer(void);
/* A shell's code for it: 127 if the program is missing, 126 if it cannot be run, or `otherwise`. */
int error_exit_code(int otherwise);

struct failure failure_now(void);
void failure_restore(const struct failure *failure);
/* Puts the present failure and errno back when the block is left, so that clean-up can fail too. */
#define KEEP_FAILURE \
    __attribute__((cleanup(failure_restore), unused)) const struct failure kept = failure_now()

/* Prints "agentsbx: TEXT" on stderr as one line, with control characters escaped. */
void print_notice(const char *text);
void print_notice_to(int fd, const char *text);

/* Each is -1 and leaves errno as it was. */
#define fail(...) (error_set(0, __VA_ARGS__), -1)
#define fail_errno(...) (error_set(errno, __VA_ARGS__), -1) /* appends ": no such file..." */
#define fail_within(...) (error_wrap(__VA_ARGS__), -1)      /* prefixes the recorded sentence */
#define fail_as(kind, ...) (error_set(0, __VA_ARGS__), error_set_kind(kind), -1)
#define fail_program(name, rest)                                                                \
    (error_set_program(errno, errno == ENOENT ? FAILURE_NO_PROGRAM : FAILURE_BAD_PROGRAM, name, \
                       rest),                                                                   \
     -1)
