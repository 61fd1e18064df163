/* The proxy's own syscall allowlist. */
#pragma once

/* From here on, every other call fails with ENOSYS. */
int proxy_filter_syscalls(void);
