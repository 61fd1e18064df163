/* Finding the namespaces that a Pod's containers share, and its kubelet. */
#pragma once

#include "decide/harden/host.h"

bool pod_find(const struct host *host, const char *pod_id, const char *policy, const char *network,
              struct pod_namespaces *out);
bool pod_root_listens(const char *path);
