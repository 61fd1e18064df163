/* How a job ended, as the JSON that `--json` and `--batch` print. */
#pragma once

#include "commands/sandbox/workspace.h"

struct result {
    const char *id; /* NULL if it never came as far as a sandbox */
    struct outcome outcome;
    struct buffer out, err;
    bool truncated, failed_to_run;
    struct produce produce;
};

/* Makes it that of a job that could not be run, for the failure that was recorded last. */
void result_set_failure(struct result *result);
/* The members, into an object that is open. */
void result_write(struct json_writer *json, const struct result *result,
                  const struct runner *runner);
void result_free(struct result *result);
