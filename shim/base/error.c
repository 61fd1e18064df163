#include "base/error.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/fd.h"

static _Thread_local char sentence[ERROR_MAX];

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
    memcpy(sentence, text, strlen(text) + 1);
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
    va_end(args);
    errno = saved;
}

void error_wrap(const char *format, ...)
{
    int saved = errno;
    va_list args;
    va_start(args, format);
    compose(sentence, format, args);
    va_end(args);
    errno = saved;
}

const char *error_text(void)
{
    return sentence;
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
