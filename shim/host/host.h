/* The real machine's answers to what hardening asks. */
#pragma once

#include "harden/host.h"

const struct host *host_survey(const char *state_root);
