/* The stream worker reads hostile bytes, so nothing that it reports is used before this check. */
#pragma once

#include "workers/streams/protocol.h"

/* Copies the body out if the report is well formed. Its texts then end in a NUL. */
int stream_report_check(const struct message *message, size_t rule_count, union stream_report *out);
