/* A filter cannot tell a folder from a file, so chmod g+s comes here and is done for folders. */
#pragma once

#include <linux/seccomp.h>

#include "decide/harden/harden.h"

/* Whether the call was such a chmod. If so, *error is its result: 0 or an errno. */
bool setgid_folder(int listener, const struct seccomp_notif *call, const char *name, int root,
                   const struct launch_process *process, int *error);
