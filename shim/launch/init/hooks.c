#include "launch/init/hooks.h"

#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/process.h"

static int state_file(const struct state *state, enum status status)
{
    AUTO_BUFFER struct buffer text = {0};
    struct json_writer writer;
    json_begin(&writer, &text, false);
    json_open_object(&writer, NULL);
    state_write(&writer, state, status);
    json_close_object(&writer);
    json_end(&writer);
    return file_in_memory(text.data, text.size);
}

static _Noreturn void become(const struct hook *hook, const char *folder, int input, int output)
{
    const char *const none[] = {NULL};
    strings args = hook->args.count ? hook->args : STRINGS(hook->path);
    signals_reset();
    umask(022);
    if (dup2(input, 0) == 0 && dup2(output, 1) == 1 && dup2(output, 2) == 2 &&
        close_others(3, NULL, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
        (chdir(folder) == 0 || chdir("/") == 0))
        execve(hook->path, (char *const *)args.items,
               (char *const *)(hook->env.count ? hook->env.items : none));
    const char *reason = strerror(errno);
    (void)write_all(2, reason, strlen(reason));
    _exit(127);
}

static int run(const struct hook *hook, const struct state *state, enum status status)
{
    AUTO_CLOSE int pidfd = -1;
    AUTO_CLOSE int input = state_file(state, status);
    AUTO_CLOSE int output = file_in_memory("", 0);
    if (input < 0 || output < 0)
        return -1;
    pid_t pid = process_fork(0, -1, &pidfd);
    if (pid < 0)
        return fail_errno("fork");
    if (pid == 0)
        become(hook, state->bundle, input, output);

    bool limited = hook->timeout_seconds && hook->timeout_seconds < INT_MAX / 1000;
    bool in_time = process_ended(pidfd, limited ? (int)hook->timeout_seconds * 1000 : -1);
    int result = 0;
    if (!in_time)
        process_signal(pidfd, SIGKILL);
    if (waitpid(pid, &result, 0) < 0)
        return fail_errno("wait");
    if (!in_time)
        return fail("it ran past its timeout of %u s", hook->timeout_seconds);
    char said[256] = "";
    if (result && pread(output, said, sizeof said - 1, 0) > 0)
        return fail("exit status %d: %.*s", process_exit_code(result), (int)strcspn(said, "\n"),
                    said);
    return result ? fail("exit status %d", process_exit_code(result)) : 0;
}

int hooks_run(hook_list hooks, enum hook_stage stage, const struct state *state, enum status status)
{
    EACH(hook, hooks)
        if (run(hook, state, status) < 0)
            return fail_within("the %s hook %s failed", hook_stage_names[stage], hook->path);
    return 0;
}
