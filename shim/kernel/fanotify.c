#include "kernel/fanotify.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/securebits.h>
#include <stdlib.h>
#include <sys/fanotify.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    SPARE_UIDS_FROM = 0x7ff00000, /* above the ranges that distributions hand out */
    SPARE_UIDS = 0x10000,
};

static int new_group(unsigned flags, unsigned event_flags)
{
    return fanotify_init(flags | FAN_CLOEXEC | FAN_NONBLOCK, event_flags | O_CLOEXEC);
}

int fanotify_open(unsigned flags, unsigned event_flags)
{
    int group = new_group(flags, event_flags);
    if (group >= 0 || errno != EMFILE || geteuid() != 0)
        return group;

    /* The kernel allows each user 128 groups, root too. Charge this one to an id of no one's. The
     * raw call changes this thread alone, and the secure bit keeps its capabilities. */
    unsigned pick;
    int bits = prctl(PR_GET_SECUREBITS);
    if (getrandom(&pick, sizeof pick, 0) < 0 || bits < 0 ||
        prctl(PR_SET_SECUREBITS, bits | SECBIT_NO_SETUID_FIXUP) < 0)
        return -1;
    if (syscall(SYS_setresuid, -1, SPARE_UIDS_FROM + pick % SPARE_UIDS, -1) == 0)
        group = new_group(flags, event_flags);
    int cause = errno;
    if (syscall(SYS_setresuid, -1, 0, -1) < 0 || prctl(PR_SET_SECUREBITS, bits) < 0)
        abort();
    errno = cause;
    return group;
}
