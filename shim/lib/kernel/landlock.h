/* What Landlock, a security module of the kernel's, can add to the namespaces and the filter. */
#pragma once

/* From now on the caller and its children can connect only to the socket files that they make
 * themselves. It needs no_new_privs, and does nothing on a kernel that cannot do this. */
int landlock_close_outside_sockets(void);
