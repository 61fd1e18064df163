/* Which devices a group may use: lists on v1, an eBPF program on v2. */
#pragma once

#include <linux/bpf.h>

#include "lib/cgroup/cgroup.h"

/* Does nothing without rules, or without root: the kernel lets nobody else set any. */
int devices_restrict(const struct cgroups *cgroups, device_rules rules);

typedef LIST(struct bpf_insn) device_program;
int devices_compile(device_rules rules, device_program *out);
