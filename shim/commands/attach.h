/* A command that stands in for a sandboxed process: its streams and its pid file. */
#pragma once

#include "launch/sandbox.h"

/*
 * The streams to hand to a monitor: a new terminal whose master goes to the engine's console
 * socket, or else copies of this process's own, with `preserved` more from descriptor 3 up.
 */
int attach_streams(bool terminal, const char *console_socket, unsigned preserved,
                   struct outer_streams *out);
int write_pid_file(const char *path, pid_t pid); /* does nothing for a NULL path */
