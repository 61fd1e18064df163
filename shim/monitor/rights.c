#include "monitor/rights.h"

#include "base/fd.h"
#include "base/path.h"
#include "lib/kernel/creds.h"
#include "lib/kernel/image.h"

int rights_assume(const struct launch_process *process)
{
    /* Under a caller's user namespace the other groups' ids would mean something else out here. */
    bool mapped = process->host_gid != process->process.user.gid;
    return creds_act_as(process->host_uid, process->host_gid,
                        mapped ? (id_list){0} : process->process.user.groups);
}

void rights_restore(void)
{
    int saved = errno;
    creds_stop_acting();
    errno = saved;
}

int rights_find(const struct launch_process *process, int root, const char *path)
{
    /* A workload is put in its working directory even if it could not get there from the root. */
    const char *cwd = process->process.cwd;
    AUTO_CLOSE int folder = path[0] == '/' ? -1 : open_in_root(root, cwd, O_PATH | O_DIRECTORY);
    int found = -1;
    if (rights_assume(process) == 0) {
        if (folder >= 0)
            found = open_resolved(folder, path, O_PATH, 0, RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS);
        if (folder < 0 || (found < 0 && errno == EXDEV))
            found = open_in_root(root, path_from(cwd, path), O_PATH);
    }
    rights_restore();
    return found;
}

int rights_open(const struct launch_process *process, int root, const char *path, struct stat *file)
{
    AUTO_CLOSE int found = rights_find(process, root, path);
    if (found < 0)
        return -1;
    int fd = rights_assume(process) < 0 ? -1 : image_read_found(found, file);
    rights_restore();
    return fd;
}
