/* The system calls that each kind of proxy may make. */
#pragma once

#include "lib/kernel/confine.h"
#include "workers/proxy/egress.h"

const struct call_list *proxy_calls(enum proxy_role role);
