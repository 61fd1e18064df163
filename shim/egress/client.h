/* One connection from the workload, from its first byte to its last. */
#pragma once

#include "egress/allowlist.h"
#include "egress/server.h"

struct service client_service(allowlist rules);
