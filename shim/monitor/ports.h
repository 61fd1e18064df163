/* Inbound ports: opening them in the engine's network, and telling of those that stay dead. */
#pragma once

#include "monitor/proxies.h"

/* Starts the inbound proxy and gives it its ports, from now until the run ends. */
int ports_start(struct run *run, const struct egress_setup *setup);
/* Whether it goes on opening ports as the workload's servers come up. */
bool ports_are_followed(void);
/* A line on stderr and records, if the caller published ports that the plan leaves closed. */
int ports_report_dead(struct run *run);
