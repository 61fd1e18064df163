#include "workers/folders/meter/witness.h"

#include <sched.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "lib/kernel/fanotify.h"

enum {
    EVENT_BYTES = 16 << 10,
    CHILD_STACK_BYTES = 64 << 10,
    MAX_READS = 512, /* more than the kernel's queue holds */
};

bool witness_watch(struct witness *witness, int folder)
{
    /* Without the names, the kernel would merge all events of one process in one folder. */
    if (witness->group < 0 && witness->pid_namespace >= 0)
        witness->group = fanotify_open(FAN_REPORT_DFID_NAME, O_RDONLY);
    return witness->group >= 0 && fanotify_mark(witness->group, FAN_MARK_ADD | FAN_MARK_FILESYSTEM,
                                                FAN_CREATE | FAN_ONDIR, folder, ".") == 0;
}

static int count_events(void *owner)
{
    struct witness *witness = owner;
    char events[EVENT_BYTES];
    ssize_t size;
    for (int reads = 0; reads < MAX_READS; reads++) {
        if ((size = read(witness->group, events, sizeof events)) <= 0)
            break;
        struct fanotify_event_metadata head; /* copied, since events are aligned to 4 bytes only */
        for (ssize_t at = 0; at < size; at += head.event_len) {
            memcpy(&head, events + at, sizeof head);
            witness->missed |= (head.mask & FAN_Q_OVERFLOW) != 0;
            witness->names += head.pid != 0;
        }
    }
    return 0;
}

/* The child is another user's and not dumpable, so the workload can neither see nor signal it. */
bool witness_call_inside(const struct witness *witness, int (*work)(void *), void *owner)
{
    _Alignas(16) char stack[CHILD_STACK_BYTES];
    int status = -1;
    pid_t child =
        witness->pid_namespace < 0 || setns(witness->pid_namespace, CLONE_NEWPID) < 0
            ? -1
            : clone(work, stack + sizeof stack, CLONE_VM | CLONE_VFORK | CLONE_FILES, owner);
    return child >= 0 && waitpid(child, &status, __WCLONE) >= 0 && status == 0;
}

/* An event's pid is 0 if its process was outside the reader's PID namespace, and that holds also
 * after the process has ended. So the events are read inside the sandbox's. */
void witness_update(struct witness *witness)
{
    if (witness->group >= 0 && fd_wait(witness->group, 0) &&
        !witness_call_inside(witness, count_events, witness))
        witness->missed = true;
}
