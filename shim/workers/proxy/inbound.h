/* One connection that the engine delivered, carried to a server on the workload's loopback. */
#pragma once

#include "workers/proxy/server.h"

/* `channel` is the one to the monitor, whose shutdown tells that the workload has ended. */
struct service inbound_service(int channel);
