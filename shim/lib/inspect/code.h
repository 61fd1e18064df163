/* Which part of a command line is the code, and how a command line appears in the log. */
#pragma once

#include "lib/inspect/mask.h"

enum code_source {
    CODE_NONE, /* a plain program */
    CODE_INLINE,
    CODE_SCRIPT,
    CODE_STDIN,
};

struct code_place {
    enum code_source source;
    size_t index;     /* the argument that holds the inline code or the script's path */
    const char *text; /* that code or path */
    bool alone;       /* a known interpreter comes first, and nothing but this code tells it what to
                         run: no wrapper, no preload option, no second -e */
};

/* Knows the common interpreters, and wrappers such as env, timeout and tini. Pure. */
struct code_place code_locate(strings args);

/* Every piece of inline code becomes "sha256:HEX:LENGTH", secrets are masked, and the size is
 * bounded. Never fails: an argument that cannot be checked is replaced by its hash too. */
strings args_for_log(strings args, mask_list masks);

/* The same for the secrets in one of the runtime's own messages, which may quote the caller. */
const char *message_for_log(const char *message, mask_list masks);

/* Whether an environment entry, NAME=value, looks like a credential. */
bool env_is_credential(const char *entry, mask_list masks);
