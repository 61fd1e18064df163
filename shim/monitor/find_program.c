/* Finding the program before anything starts. Engines pick 126 or 127 by the words of the failure.
 */
#include <string.h>

#include "base/fd.h"
#include "base/path.h"
#include "monitor/absent.h"
#include "monitor/rights.h"
#include "monitor/run.h"

/* Sets errno. Whether this user may run it is left to execve. */
static bool is_program(const struct run *run, const char *path)
{
    struct stat file;
    int root = run->sandbox->ready[READY_ROOT];
    /* An unconfined process may hold capabilities that take it where its user cannot go. */
    AUTO_CLOSE int fd =
        !run->process->process.capabilities.permitted.count
            ? rights_find(run->process, root, path)
            : open_in_root(root, path_from(run->process->process.cwd, path), O_PATH);
    if (fd < 0 || fstat(fd, &file) < 0)
        return false;
    errno = EACCES;
    return S_ISREG(file.st_mode) && (file.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH));
}

int find_program(struct run *run)
{
    const struct process *process = &run->process->process;
    if (!process->args.count)
        return fail("the config has no process");
    const char *name = process->args.items[0];
    if (strchr(name, '/')) {
        run->program = name;
        if (is_program(run, name))
            return 0;
        int cause = errno;
        const char *link = cause == ENOENT ? absent_link_target(run, name) : "";
        errno = cause;
        return fail_program(name, link);
    }
    const char *search = env_get(process->env, "PATH");
    strings folders = strings_split(search ? search : STANDARD_PATH, ":");
    EACH(folder, folders) {
        run->program = path_from(*folder, name);
        if (*name && is_program(run, run->program))
            return 0;
    }
    error_set_program(0, FAILURE_NO_PROGRAM, name, ": executable file not found in $PATH");
    return -1;
}
