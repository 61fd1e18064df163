/* The monitor's end of the proxies: their reports become records. Only a main run has any. */
#pragma once

#include "monitor/run.h"

/* Returns the watch on the proxy's channel, whose `fd` is -1 once the proxy has ended; or NULL. */
const struct watch *proxies_start(struct run *run, const struct egress_setup *setup);
/* Tells the proxies of a new CPU limit. */
void proxies_set_cpus(uint64_t millicpus);
/* Logs the connections that a flood had merged. */
void proxies_flush(void);
/* Ends the proxies, and logs what they had open. */
void proxies_finish(void);
