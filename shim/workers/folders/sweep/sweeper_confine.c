#include "workers/folders/sweep/sweeper_confine.h"

#include <linux/landlock.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "lib/kernel/confine.h"
#include "lib/kernel/creds.h"
#include "lib/kernel/mounts.h"

/* Nothing here starts a process, sends a signal, opens a socket or mounts. */
static const struct call_list sweeper_calls = {
    "faccessat faccessat2 fstat fstatfs getdents64 lseek lstat name_to_handle_at newfstatat "
    "openat openat2 readlink readlinkat stat statfs statx "                       /* looking */
    "chmod fchmod fchmodat fchownat renameat renameat2 symlinkat unlinkat write " /* remedies */
    "accept4 geteuid pidfd_open",
    (const struct call_condition[]){
        {"open_by_handle_at", {{2, O_PATH, O_PATH}}},
        {"fcntl", {{1, UINT32_MAX, F_SETLEASE}}},
        {0},
    },
    NULL,
};

static int leave_with_variables(const int *keep, size_t count)
{
    /* These lead to git's settings and to the runtime's folder. */
    strings names = STRINGS("HOME", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL", "XDG_CONFIG_HOME",
                            "XDG_RUNTIME_DIR", "XDG_STATE_HOME");
    pairs variables = {0};
    EACH(name, names) {
        const char *value = getenv(*name);
        if (value)
            *LIST_ADD(&variables) = (struct pair){*name, arena_text(value)};
    }
    if (confine_leave_parent("agentsbx-sweep", keep, count) < 0)
        return -1;
    EACH(variable, variables)
        if (setenv(variable->key, variable->value, true) < 0)
            out_of_memory();
    return 0;
}

int sweeper_leave_parent(const int *keep, size_t count, struct filter *out)
{
    return leave_with_variables(keep, count) < 0 ? -1 : confine_compile(&sweeper_calls, out);
}

/* A folder that cannot be made holds no log, and the monitor will say so. */
static int open_log_to_hide(const struct sweep *sweep, const char *audit_dir)
{
    int log = make_folders(audit_dir, 0700) < 0 ? -1 : open(audit_dir, O_PATH | O_CLOEXEC);
    const char *path = log < 0 ? NULL : fd_path(log);
    /* Git's inputs are found by their paths, so the way to a shared folder must stay open. */
    EACH(folder, sweep->folders)
        if (path && path_within(folder->source, path))
            close_fd(&log);
    return log;
}

static int seal_host(const struct sweep *sweep, const char *audit_dir)
{
    const uint64_t inert =
        MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC;
    AUTO_CLOSE int log = open_log_to_hide(sweep, audit_dir);
    AUTO_CLOSE int cover = log < 0 ? -1 : mount_new("tmpfs", NULL, STRINGS("mode=700"), inert);
    AUTO_CLOSE int root = open("/", O_PATH | O_CLOEXEC);
    if (log >= 0 && (cover < 0 || mount_attach(cover, log) < 0))
        return -1;
    return mount_set_flags(root, (struct mount_flags){.set = inert}, true);
}

/* On a failure the process ends, which closes the copies. */
static int keep_only_folders_writable(struct sweep *sweep, const char *audit_dir)
{
    int *copies = arena_alloc(sweep->folders.count, sizeof *copies);
    /* As a slave, it follows the host's mounts and unmounts, and the host does not follow its. */
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return fail_errno("make a mount namespace");
    for (size_t i = 0; i < sweep->folders.count; i++) {
        struct swept_folder *folder = &sweep->folders.items[i];
        close_fd(&folder->fd);
        if (sweep_open_folder(folder) != FOLDER_OPEN ||
            (copies[i] = mount_clone(folder->fd, "", true)) < 0)
            return -1;
    }
    if (seal_host(sweep, audit_dir) < 0)
        return -1;
    for (size_t i = 0; i < sweep->folders.count; i++) {
        struct swept_folder *folder = &sweep->folders.items[i];
        AUTO_CLOSE int copy = copies[i], below = folder->fd;
        if (mount_attach(copy, below) < 0)
            return -1;
        if ((folder->fd = openat(copy, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
            return fail_errno("open %s", folder->source);
    }
    return 0;
}

int sweeper_narrow_view(struct sweep *sweep, const char *audit_dir)
{
    return sweep->is_root && keep_only_folders_writable(sweep, audit_dir) < 0
               ? fail_within("confine the sweeper")
               : 0;
}

/* This holds without root too, and also for mounts that come later and files opened by handle. */
static int forbid_writes_outside(const struct sweep *sweep)
{
    const uint64_t first_version = (LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1;
    uint64_t changes =
        first_version & ~(LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR);
    AUTO_CLOSE int rules = (int)syscall(SYS_landlock_create_ruleset, &changes, sizeof changes, 0);
    if (rules < 0)
        return errno == ENOSYS || errno == EOPNOTSUPP || errno == EPERM ? 0 : -1;
    EACH(folder, sweep->folders) {
        struct landlock_path_beneath_attr inside = {changes, folder->fd};
        if (syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &inside, 0) < 0)
            return -1;
    }
    return (int)syscall(SYS_landlock_restrict_self, rules, 0);
}

int sweeper_drop_privileges(const struct sweep *sweep, const struct filter *filter)
{
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        forbid_writes_outside(sweep) < 0)
        return fail_errno("confine the sweeper");
    /* A lease tells whether anyone has one of git's files open for writing. */
    if (creds_keep_only(STRINGS("CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_DAC_READ_SEARCH",
                                "CAP_FOWNER", "CAP_LEASE")) < 0)
        return -1;
    return confine_load(filter);
}
