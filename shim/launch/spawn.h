/* Forking init into its user and PID namespaces. */
#pragma once

#include "lib/spec/spec.h"

/*
 * Like fork: returns 0 in init, which is the caller's child. `enclosure` is a pidfd whose PID
 * namespace is to hold init's, or -1. `born_in` is as for process_fork.
 */
pid_t spawn_init(const struct spec *spec, int enclosure, int born_in, int *pidfd);
