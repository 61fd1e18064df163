/* Telling the caller of a failure. */
#pragma once

/* From --log and --log-format. */
extern struct engine_log {
    const char *path, *format;
} engine_log;

/* Prints the recorded failure and returns `exit_code`. */
int report_failure(int exit_code);
