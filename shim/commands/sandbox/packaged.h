/*
 * Which files in /etc are as a package installed them. Such a file is the distribution's and is
 * public. One that someone has edited or added may hold a password.
 */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/key_table.h"

#define DPKG_RECORDS "/var/lib/dpkg/status"
#define UCF_RECORDS "/var/lib/ucf/hashfile" /* for the files that a package's scripts install */

/* Empty on a host without dpkg. */
struct key_table packaged_read(void);
bool packaged_has(const struct key_table *packaged, const char *path);
bool packaged_is_unchanged(const struct key_table *packaged, const char *path,
                           const struct buffer *content);
