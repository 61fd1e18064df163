#include "base/error.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"

static _Thread_local struct failure current;

/* The cause stays whole however long the subject is: engines choose exit codes by its words. */
static void compose(const char *cause, const char *format, va_list args)
    __attribute__((format(printf, 2, 0)));
static void compose(const char *cause, const char *format, va_list args)
{
    char text[ERROR_MAX];
    size_t cause_size = strnlen(cause, ERROR_MAX * 3 / 4);
    vsnprintf(text, sizeof text - cause_size - 2, format, args);
    char *end = text + strlen(text);
    if (cause_size)
        *(char *)mempcpy(mempcpy(end, ": ", 2), cause, cause_size) = '\0';
    memcpy(current.text, text, strlen(text) + 1);
}

void error_set(int cause, const char *format, ...)
{
    int saved = errno;
    char reason[128] = "";
    if (cause) {
        /* Engines match these phrases in lower case. */
        snprintf(reason, sizeof reason, "%s", strerror(cause));
        reason[0] = (char)tolower((unsigned char)reason[0]);
    }
    va_list args;
    va_start(args, format);
    compose(reason, format, args);
    current.kind = FAILURE_OTHER;
    current.after_name = current.from_peer = 0;
    va_end(args);
    errno = saved;
}

void error_wrap(const char *format, ...)
{
    int saved = errno;
    va_list args;
    va_start(args, format);
    compose(current.text, format, args);
    current.after_name = 0;
    va_end(args);
    errno = saved;
}

void error_set_kind(enum failure_kind kind)
{
    current.kind = kind;
}

void error_set_program(int cause, enum failure_kind kind, const char *name, const char *rest)
{
    enum {
        NAME_BYTES = 300
    };
    error_set(cause, "exec: \"%.*s\"%.400s", NAME_BYTES, name, rest);
    current.kind = kind;
    current.after_name = (uint32_t)(strlen("exec: \"\"") + strnlen(name, NAME_BYTES));
}

const char *error_text(void)
{
    return current.text;
}

bool error_is(enum failure_kind kind)
{
    return current.kind == kind;
}

bool error_is_from_peer(void)
{
    return current.from_peer;
}

int error_exit_code(int otherwise)
{
    return error_is(FAILURE_NO_PROGRAM) ? 127 : error_is(FAILURE_BAD_PROGRAM) ? 126 : otherwise;
}

struct failure failure_now(void)
{
    current.cause = errno;
    return current;
}

void failure_restore(const struct failure *failure)
{
    current = *failure;
    errno = current.cause;
}

void print_notice(const char *text)
{
    print_notice_to(STDERR_FILENO, text);
}

void print_notice_to(int fd, const char *text)
{
    AUTO_BUFFER struct buffer line = {0};
    buffer_add_text(&line, "agentsbx: ");
    buffer_add_escaped(&line, text);
    buffer_add_text(&line, "\n");
    (void)write_all(fd, line.data, line.size);
}
