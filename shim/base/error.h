/*
 * Failures. A function that fails records one sentence and returns -1 (or NULL). Callers pass the
 * failure up, and the command prints it once. Like errno, the sentence belongs to the thread.
 */
#pragma once

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

enum {
    ERROR_MAX = 1024
};

void error_set(int cause, const char *format, ...) PRINTF_LIKE(2);
void error_wrap(const char *format, ...) PRINTF_LIKE(1);
const char *error_text(void);

/* Prints "agentsbx: TEXT" on stderr as one line, with control characters escaped. */
void print_notice(const char *text);
void print_notice_to(int fd, const char *text);

#include <errno.h>

/* Each is -1 and leaves errno as it was. */
#define fail(...) (error_set(0, __VA_ARGS__), -1)
#define fail_errno(...) (error_set(errno, __VA_ARGS__), -1) /* appends ": no such file..." */
#define fail_within(...) (error_wrap(__VA_ARGS__), -1)      /* prefixes the recorded sentence */
