/*
 * Input that a workload on a terminal of its own never read. The `sandbox` command wants to know,
 * to give typed lines back to the shell; see commands/sandbox/typeahead.h.
 */
#pragma once

#include <stdbool.h>
#include <termios.h>

#include "base/buffer.h"

/* In the command, before the launch. Without this the others do nothing. */
int unread_expect(void);
bool unread_is_expected(void);
/* In the worker. `unsent` was yet to go to the terminal. */
void unread_publish(int master, const struct buffer *unsent);
/* In the command, afterwards. The worker wrote this, so it may say anything. */
void unread_collect(struct buffer *out);

/* Makes all that a terminal has queued readable at once, and keeps more from acting or showing. */
int terminal_make_quiet(int terminal, struct termios modes, bool by_lines);
/* Reads all that is there, up to 64 kB. */
void drain_queue(int fd, struct buffer *out);
