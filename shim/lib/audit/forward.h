/* Copies of records for syslog or the journal. */
#pragma once

#include "base/buffer.h"

#define SYSLOG_SOCKET "/dev/log"

/* Sends each line as one message. The file is the log, so a failure here stops nothing. */
void forward_lines(const char *socket_path, const struct buffer *lines);
