/* One connection from the workload, from its first byte to its last. */
#pragma once

#include "workers/proxy/allowlist.h"
#include "workers/proxy/server.h"

struct service client_service(allowlist rules);
