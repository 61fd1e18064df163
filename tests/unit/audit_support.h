/* For tests of the audit log: a private folder, a clock that the test sets, and captured output. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/units.h"
#include "commands/report/moment.h"
#include "commands/report/report.h"
#include "lib/audit/folder.h"
#include "lib/audit/log.h"

static const char *top;
static struct audit_settings settings;
static uint64_t wall_clock_us;

/* Replaces libc's in this program. The wall clock stands still unless the test moves it. */
int clock_gettime(clockid_t clock, struct timespec *out)
{
    if (clock != CLOCK_REALTIME)
        return (int)syscall(SYS_clock_gettime, clock, out);
    *out = (struct timespec){(time_t)(wall_clock_us / 1000000),
                             (long)(wall_clock_us % 1000000) * 1000};
    return 0;
}

static inline void set_clock(const char *time)
{
    assert_int_equal(parse_timestamp(time, &wall_clock_us), 0);
}

static inline void pass_seconds(uint64_t seconds)
{
    wall_clock_us += seconds * 1000000;
}

static inline int make_folder(void **state)
{
    (void)state;
    top = mkdtemp(arena_text("/tmp/agentsbx-audit.XXXXXX"));
    settings = (struct audit_settings){arena_format("%s/log", top), .retention_ms = UNLIMITED};
    set_clock("2027-03-01T12:00:00Z");
    return 0;
}

static inline int remove_folder(void **state)
{
    (void)state;
    return remove_tree(AT_FDCWD, top);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_folder, remove_folder)

#define assert_holds(text, part)                        \
    do {                                                \
        const char *whole = (text);                     \
        if (!strstr(whole, part))                       \
            fail_msg("no \"%s\" in:\n%s", part, whole); \
    } while (0)
#define assert_lacks(text, part) assert_null(strstr(text, part))

#undef fail_msg
#define fail_msg(...) (print_error(__VA_ARGS__), _fail(__FILE__, __LINE__))

/* Engines would turn these phrases into exit status 126 or 127. */
static inline void assert_failure_says(const char *part)
{
    assert_holds(error_text(), part);
    strings phrases = STRINGS("no such file or directory", "permission denied", "not a directory",
                              "is a directory");
    EACH(phrase, phrases)
        assert_null(strcasestr(error_text(), *phrase));
}

static inline const char *in_log(const char *name)
{
    return arena_format("%s/%s", settings.dir, name);
}

static inline char *text_of_file(const char *path)
{
    AUTO_BUFFER struct buffer text = {0};
    assert_int_equal(read_file(AT_FDCWD, path, 64 << 20, &text), 0);
    return arena_copy(text.data, text.size);
}

static inline void write_file(const char *path, int flags, const char *text)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | flags, 0600);
    assert_int_equal(write_all(fd, text, strlen(text)), 0);
}

/* JSON with ' for ", to keep the tests legible. */
static inline const struct json *parsed(const char *text)
{
    char *copy = arena_text(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    struct json *tree = NULL;
    assert_int_equal(json_parse(copy, strlen(copy), 0, &tree), 0);
    return tree;
}

static inline int try_to_log(const char *id, const char *event, const char *members)
{
    struct audit_record record;
    const struct json *tree = parsed(arena_format("{%s}", members));
    enum audit_event known = 0;
    while (!text_equal(audit_event_names[known], event))
        assert_true(++known < EVENT_COUNT);
    audit_begin(&record, id, known);
    JSON_EACH(member, tree)
        json_put_tree(&record.json, member->key, member);
    return audit_commit(&record, &settings);
}
#define log_record(id, event, members) assert_int_equal(try_to_log(id, event, members), 0)

static int real_stdout;
static int status_of_call;

static inline void begin_capture(void)
{
    AUTO_CLOSE int capture = memfd_create("stdout", 0);
    fflush(stdout);
    real_stdout = dup(STDOUT_FILENO);
    dup2(capture, STDOUT_FILENO);
}

static inline const char *end_capture(int status)
{
    status_of_call = status;
    fflush(stdout);
    AUTO_CLOSE int capture = dup(STDOUT_FILENO);
    dup2(real_stdout, STDOUT_FILENO);
    close(real_stdout);
    return text_of_file(arena_format("/proc/self/fd/%d", capture));
}

/* What the call printed. Its result is left in status_of_call. */
#define OUTPUT_OF(call) (begin_capture(), end_capture(call))

static inline const char *verified(const char *earlier_head)
{
    const char *output = OUTPUT_OF(report_verify(settings.dir, earlier_head, false));
    if (status_of_call != 0)
        fail_msg("%s\n", error_text());
    return output;
}

static inline const char *problems(const char *earlier_head)
{
    const char *output = OUTPUT_OF(report_verify(settings.dir, earlier_head, false));
    assert_int_equal(status_of_call, -1);
    return output;
}

static inline void assert_child_succeeds(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}
