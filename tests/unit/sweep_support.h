/* For tests of the walk, the sweeper and the disk meter: a private folder, and a shell in it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */
#include <grp.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"

#define assert_ok(call) assert_string_equal((call) < 0 ? error_text() : "", "")

static const char *top;

static inline void assert_succeeds(pid_t child)
{
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

/* Runs a script, inside the PID namespace of `enclosure` unless that is -1. */
static inline void shell_in(int enclosure, const char *script)
{
    pid_t child = fork();
    if (child == 0) {
        if (enclosure >= 0 && setns(enclosure, CLONE_NEWPID) < 0)
            _exit(126);
        /* Only the shell's children are born in that namespace. */
        execl("/bin/sh", "sh", "-c", "sh -ec \"$0\"; exit $?", script, NULL);
        _exit(127);
    }
    assert_succeeds(child);
}

static inline void shell(const char *script)
{
    shell_in(-1, script);
}

static inline int enter_folder(void **state)
{
    (void)state;
    top = realpath(mkdtemp(arena_text("/dev/shm/agentsbx-test.XXXXXX")), arena_alloc(4096, 1));
    return chdir(top);
}

static inline int leave_folder(void **state)
{
    (void)state;
    if (chdir("/") < 0)
        return -1;
    shell(arena_format("chmod -R u+rwx %s; rm -rf %s", top, top));
    return 0;
}

/* With root the kernel helps, and without it the code takes other ways. Try both where possible. */
static inline bool drop_root(void)
{
    const uid_t nobody = 65534;
    return geteuid() == 0 && setgroups(0, NULL) == 0 && setgid(nobody) == 0 &&
           setuid(nobody) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0;
}

/* Makes `levels` nested folders named "d", calling `each` in every one. Returns the deepest. */
static inline int make_deep(const char *path, int levels, void (*each)(int dir))
{
    int dir = open(path, O_PATH);
    for (int level = 0; level < levels; level++) {
        assert_int_equal(mkdirat(dir, "d", 0755), 0);
        int next = openat(dir, "d", O_PATH);
        close(dir);
        dir = next;
        if (each)
            each(dir);
    }
    return dir;
}
