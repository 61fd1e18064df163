/*
 * Finds the files that give privileges to whoever runs them. That takes a look at each file, which
 * is most of a large folder's cost, so the looks are spread over the processors.
 */
#pragma once

#include <sys/types.h>

#include "base/text.h"
#include "base/walk.h"

/* Whether it is setuid or setgid, or has file capabilities. */
bool file_is_privileged(const char *path, mode_t mode);

struct privileged_search *privileged_begin(const char *top) NEVER_NULL;
/* Give it every entry of the walk. */
int privileged_look_at(struct privileged_search *search, const struct walk_entry *entry);
/* Returns the paths from the top, sorted. No thread is left, so the caller may fork. */
strings privileged_end(struct privileged_search *search);
