/* The real machine's answers to what hardening asks. */
#pragma once

#include "decide/harden/host.h"

const struct host *host_survey(const char *state_root);
/* For `explain`, whose config may be of a container that is gone: a missing file is taken as plain.
 */
const struct host *host_survey_assuming_files(const char *state_root);
