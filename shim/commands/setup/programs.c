#include "commands/setup/programs.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"

enum {
    PATIENCE_MS = 60000,
    MAX_OUTPUT = 1 << 20,
};

const char *program_self(void)
{
    char path[PATH_MAX];
    if (realpath("/proc/self/exe", path))
        return arena_text(path);
    error_set(errno, "find agentsbx's own binary");
    return NULL;
}

const char *program_find(const char *name)
{
    const char *search = getenv("PATH");
    strings folders = strings_split(
        arena_format("%s:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin", search ? search : ""),
        ":");
    EACH(folder, folders)
        if (**folder == '/' && access(path_from(*folder, name), X_OK) == 0)
            return path_from(*folder, name);
    return NULL;
}

static const char *contents(int fd)
{
    AUTO_BUFFER struct buffer text = {0};
    if (lseek(fd, 0, SEEK_SET) == 0)
        (void)read_all(fd, MAX_OUTPUT, &text);
    return arena_copy(text.data, text.size);
}

int program_run(const char *path, strings args, const char **output)
{
    AUTO_CLOSE int out = memfd_create("stdout", MFD_CLOEXEC);
    AUTO_CLOSE int err = memfd_create("stderr", MFD_CLOEXEC);
    AUTO_CLOSE int pidfd = -1;
    pid_t pid = out < 0 || err < 0 ? -1 : process_fork(0, -1, &pidfd);
    if (pid < 0)
        return fail_errno("run %s", path);
    if (pid == 0) {
        if (detach_stdio() == 0 && dup2(out, STDOUT_FILENO) >= 0 && dup2(err, STDERR_FILENO) >= 0)
            execv(path, (char *const *)args.items);
        _exit(127);
    }
    if (!process_ended(pidfd, PATIENCE_MS))
        process_signal(pidfd, SIGKILL);
    int status;
    if (waitpid(pid, &status, 0) < 0)
        return fail_errno("wait for %s", path);
    *output = contents(out);
    if (status == 0)
        return 0;
    strings lines = strings_split(contents(err), "\n");
    if (lines.count)
        return fail("%s", lines.items[lines.count - 1]);
    return fail("%s ended with status %d", path, process_exit_code(status));
}
