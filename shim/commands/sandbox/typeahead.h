/*
 * What is typed or pasted while a command runs, and that the command never reads, is meant for the
 * shell. A terminal cannot be read without taking from it, so such lines are put back afterwards.
 */
#pragma once

#include "base/buffer.h"

/* In the command, before it forks the supervisor. Without this the others do nothing. */
int typeahead_expect(void);
/* In the supervisor: all that it reads from the terminal, and at the end what was left unread. */
void typeahead_note(const char *data, size_t size);
void typeahead_keep(const char *unread, size_t size);
/* The same for a workload on a terminal of its own, to which `unsent` was yet to go. */
void typeahead_keep_from_pty(int master, const struct buffer *unsent);
/* In the command, once the terminal has its modes back. */
void typeahead_put_back(int terminal);
