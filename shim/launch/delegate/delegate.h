/*
 * Running the hardened config on another OCI runtime, such as gVisor's runsc.
 *
 * agentsbx still makes the namespaces, the cgroup and the whole filesystem, and still monitors.
 * The delegate is started inside all that, in the workload's place, and is given a config written
 * afresh from the hardened spec: nothing of the caller's JSON reaches it.
 */
#pragma once

#include "launch/backend.h"

/* Writes what the delegate will read, and fills in the backend that calls it. */
int delegate_prepare(const struct plan *plan, const char *state_root, struct backend *out);

/* config.c */
void delegate_write_config(struct json_writer *writer, const struct plan *plan, const char *rootfs);
