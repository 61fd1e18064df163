/* The proxy's own syscall allowlist. */
#pragma once

#include "workers/proxy/egress.h"

/* From here on, every other call fails with ENOSYS. */
int proxy_filter_syscalls(enum proxy_role role);
