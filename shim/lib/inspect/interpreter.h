/* How the common interpreters read their command lines. */
#pragma once

#include "lib/inspect/code.h"

struct invocation {
    struct code_place place;        /* the first code */
    LIST(struct code_place) pieces; /* all inline code; `text` may start within its argument */
    size_t next;                    /* the first argument that was not read */
};

/* False if args[first] is no known interpreter. */
bool interpreter_read(strings args, size_t first, struct invocation *out);
