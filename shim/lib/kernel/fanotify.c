#include "lib/kernel/fanotify.h"

#include <fcntl.h>
#include <sys/fanotify.h>
#include <sys/random.h>

#include "lib/kernel/creds.h"

enum {
    SPARE_UIDS_FROM = 0x7ff00000, /* above the ranges that distributions and sandboxes use */
    SPARE_UIDS = 0x10000,
};

/* The kernel allows each user 128 groups, root too, and root's are for the host's own programs. */
int fanotify_open(unsigned flags, unsigned event_flags)
{
    unsigned pick;
    if (getrandom(&pick, sizeof pick, 0) < 0)
        return -1;
    creds_charge_to(SPARE_UIDS_FROM + pick % SPARE_UIDS);
    int group = fanotify_init(flags | FAN_CLOEXEC | FAN_NONBLOCK, event_flags | O_CLOEXEC);
    creds_stop_charging();
    return group;
}
