/* What `sandbox` shows of the host: its programs and libraries, read-only, and nothing else. */
#pragma once

#include "spec/spec.h"

void view_add_system(mount_list *mounts);
/* Adds `PATH` or `PATH:DEST`, read-only. */
int view_add_input(mount_list *mounts, const char *input);
/*
 * For a program named by a path outside the system's folders: adds the venv or the installation
 * that it belongs to, and what that in turn runs on. Returns the program's absolute path.
 */
const char *view_add_program(mount_list *mounts, const char *program, strings *search_path);
