#include "launch/self.h"

#include <linux/mount.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/places.h"
#include "lib/kernel/mounts.h"

static bool is_out_of_reach(bool never_root, int binary)
{
    struct stat file;
    struct statvfs mount;
    /* The group's bits also bound any ACL. */
    if (never_root && fstat(binary, &file) == 0 && file.st_uid == 0 &&
        !(file.st_mode & (S_IWGRP | S_IWOTH)))
        return true;
    int seals = fcntl(binary, F_GET_SEALS);
    return (seals >= 0 && seals & F_SEAL_WRITE) ||
           (fstatvfs(binary, &mount) == 0 && mount.f_flag & ST_RDONLY);
}

/* Without root there is no mounting, so it is a sealed copy in memory. */
static int sealed_copy(int binary)
{
    AUTO_BUFFER struct buffer bytes = {0};
    AUTO_CLOSE int copy = memfd_create("agentsbx", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (copy < 0 || read_all(binary, 64 << 20, &bytes) < 0 ||
        write_all(copy, bytes.data, bytes.size) < 0 ||
        fcntl(copy, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0)
        return fail_errno("copy it");
    return take_fd(&copy);
}

static int readonly_mount(int binary)
{
    AUTO_CLOSE int tree = mount_clone(binary, "", false);
    if (tree < 0 || mount_set_flags(tree, (struct mount_flags){MOUNT_ATTR_RDONLY, 0}, false) < 0)
        return -1;
    return take_fd(&tree);
}

int self_protect(bool never_root, const char *const *argv)
{
    AUTO_CLOSE int binary = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (binary < 0)
        return fail_errno("open the agentsbx program");
    if (is_out_of_reach(never_root, binary))
        return prctl(PR_SET_NAME, "agentsbx") < 0 ? fail_errno("set the process name") : 0;

    AUTO_CLOSE int safe = geteuid() == 0 ? readonly_mount(binary) : -1;
    if (safe < 0)
        safe = sealed_copy(
            binary); /* also serves a binary that was just replaced, and so has no name */
    if (safe >= 0 && setenv(BINARY_VARIABLE, binary_path(), 1) == 0) {
        execveat(safe, "", (char *const *)argv, environ, AT_EMPTY_PATH);
        error_set(errno, "start again");
    }
    return fail_within("protect the agentsbx program");
}
