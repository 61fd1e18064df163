/* What several commands need. */
#pragma once

#include "base/options.h"
#include "commands/commands.h"
#include "lib/state/state.h"

/* Parses `COMMAND [OPTIONS] ID`. `options` may be NULL. */
int parse_id(strings args, const struct cli_option *options, const char **id);
/* The same, and loads that container's state. */
int parse_container(const struct globals *globals, strings args, const struct cli_option *options,
                    struct state *out);
int parse_number_option(const char *name, const char *text, unsigned *out); /* NULL leaves *out */
int parse_format(const char *format, bool *json);

/* One JSON document on stdout. */
struct json_output {
    struct json_writer writer;
    struct buffer text;
};
struct json_writer *output_begin(struct json_output *output, bool pretty);
int output_end(struct json_output *output);
