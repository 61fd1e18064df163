/* From a fork of the monitor to a process that can do little but relay. */
#pragma once

#include "lib/kernel/confine.h"
#include "workers/proxy/egress.h"

/*
 * Of the inherited descriptors, only `channel`, the resolver and the CPU counter stay open. The
 * egress role gets a `listener`.
 */
int proxy_confine(const struct egress_setup *setup, int channel, int *listener);
const struct call_list *proxy_calls(enum proxy_role role);
