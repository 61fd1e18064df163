/* Explains a failed write by the plan: what was in the way, and what would lift it. */
#pragma once

#include "decide/harden/harden.h"
#include "lib/inspect/complaint.h"

struct failed_write {
    const char *error;       /* such as EROFS; NULL if the plan explains no complaint */
    const char *place;       /* the folder or the mount, or NULL if the complaint names none */
    const char *scratch;     /* the entry of mounts.scratch that would allow the write, or NULL */
    const char *explanation; /* for the last line */
};

/* Takes the first complaint that the plan bears out. */
struct failed_write explain_failed_write(const struct plan *plan, const struct launch_process *run,
                                         complaint_list complaints);
