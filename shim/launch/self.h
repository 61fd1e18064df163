/* Keeping the runtime's own binary out of a workload's reach (CVE-2019-5736). */
#pragma once

#include <stdbool.h>

/*
 * A program can name /proc/self/exe as its interpreter, and so get hold of this binary. If the
 * workload could then write to it, this starts the command again from a read-only mount, and does
 * not return. A binary that only root may write is already read-only to a workload that is
 * `never_root`.
 */
int self_protect(bool never_root, const char *const *argv);
