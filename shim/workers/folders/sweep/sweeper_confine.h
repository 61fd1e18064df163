/*
 * How the sweeper confines itself, in the order of this file. A link or one of git's settings can
 * lead anywhere, and the sweeper must follow it as the host would. So it still sees the host's
 * files, but it can change only those in the shared folders.
 */
#pragma once

#include "lib/kernel/filter.h"
#include "workers/folders/sweep/sweep.h"

/* Right after the fork. */
int sweeper_leave_parent(const int *keep, size_t count, struct filter *out);
/* With root: makes all but the folders read-only, and hides the log. It opens the folders anew. */
int sweeper_narrow_view(struct sweep *sweep, const char *audit_dir);
/* Close the state folder before this. */
int sweeper_drop_privileges(const struct sweep *sweep, const struct filter *filter);
