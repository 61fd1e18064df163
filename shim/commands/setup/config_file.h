/* Reading and replacing an engine's configuration file. */
#pragma once

#include "commands/setup/engine.h"

/* A link is followed, so that replacing the file keeps the link. An absent file is empty. */
int config_file_read(const char *path, struct config_file *out);
/*
 * Keeps the owner and mode, and fails if the file is no longer `old`. *backup names the copy of
 * the old file, or is NULL if there was none.
 */
int config_file_replace(const struct config_file *old, const char *text, const char **backup);
