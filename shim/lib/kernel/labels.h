/* AppArmor and SELinux. Where the host lacks one, its label has nothing to bind and is ignored. */
#pragma once

#include "lib/spec/spec.h"

/* Each is NULL where it does not apply. */
struct labels {
    const char *apparmor, *selinux;
};

/* Call these while the host's /sys is in view. */
struct labels labels_for(const struct process *process);
bool selinux_is_enabled(void);

/* Labels the caller's next program. */
int labels_apply(int proc, struct labels labels);
