/* Paths as text. Nothing here touches the filesystem. */
#pragma once

#include <stdbool.h>

/* Absolute, with no ".", "..", doubled or trailing slash. A relative path starts at "/". */
const char *path_clean(const char *path);
/* `path` if it is absolute, otherwise `base`/`path`. */
const char *path_from(const char *base, const char *path);
const char *path_name(const char *path);
const char *path_parent(const char *path);

/* These compare clean paths by whole components. */
bool path_within(const char *path, const char *folder); /* is it, or lies under it */
bool path_within_any(const char *path, const char *const *folders);
