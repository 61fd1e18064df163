/*
 * What is typed or pasted while a command runs, and that the command never reads, is meant for the
 * shell. A terminal cannot be read without taking from it, so such lines are put back afterwards.
 * Whoever can do that can run commands in the shell. So this process reads the keyboard itself and
 * passes it on through a pipe, and it puts back only text from its own copy.
 */
#pragma once

#include "base/loop.h"

/* If `*input` is a terminal, replaces it with that pipe. Otherwise the others do nothing. */
int typeahead_begin(int *input);
/* Has the loop pass the keys on. */
void typeahead_watch(struct loop *loop);
/* Call it once the terminal has its modes back. */
void typeahead_put_back(int terminal);
