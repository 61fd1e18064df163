/* Finding the namespaces that a Pod's containers share. */
#pragma once

#include "harden/host.h"

bool pod_find(const struct host *host, const char *pod_id, const char *policy, const char *network,
              struct pod_namespaces *out);
