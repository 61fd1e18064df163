#include "lib/kernel/landlock.h"

#include <linux/landlock.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"

/* Older headers do not name these. */
enum {
    MOVE_BETWEEN_FOLDERS = 1 << 13, /* LANDLOCK_ACCESS_FS_REFER */
    CONNECT_TO_SOCKET = 1 << 16,    /* LANDLOCK_ACCESS_FS_RESOLVE_UNIX */
};

int landlock_close_outside_sockets(void)
{
    uint64_t handled = MOVE_BETWEEN_FOLDERS | CONNECT_TO_SOCKET;
    AUTO_CLOSE int rules = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (rules < 0 && (errno == ENOSYS || errno == EOPNOTSUPP || errno == EINVAL || errno == EPERM))
        return 0;
    /* Any set of rules forbids those moves, unless it allows them. */
    AUTO_CLOSE int root = rules < 0 ? -1 : open("/", O_PATH | O_CLOEXEC);
    struct landlock_path_beneath_attr everywhere = {MOVE_BETWEEN_FOLDERS, root};
    if (root < 0 ||
        syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &everywhere, 0) < 0 ||
        syscall(SYS_landlock_restrict_self, rules, 0) < 0)
        return fail_errno("close the host's sockets");
    return 0;
}
