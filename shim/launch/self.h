/* Keeping the runtime's own binary out of a workload's reach (CVE-2019-5736). */
#pragma once

#include "decide/harden/harden.h"

/*
 * A program can name /proc/self/exe as its interpreter, and so get hold of this binary. If the
 * workload could then write to it, this starts the command again from a read-only mount, and does
 * not return. A binary that only root may write is already read-only to a hardened workload.
 */
int self_protect(const struct policy *policy, const char *const *argv);
