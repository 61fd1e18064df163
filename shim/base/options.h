/* Command-line options, from tables. Both "--name value" and "--name=value" work. */
#pragma once

#include "base/text.h"

struct cli_option {
    const char *name;
    char letter; /* or 0 */
    /* Exactly one of these is set. */
    bool *flag;
    const char **text;
    strings *list; /* may be repeated */
};

enum option_order {
    OPTIONS_ANYWHERE,
    OPTIONS_FIRST, /* the first operand ends them, as before a command to run */
};

/* args[0] is the command's name, and the table ends with {0}. */
int options_parse(strings args, const struct cli_option *options, enum option_order order,
                  strings *operands);
