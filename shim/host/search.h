/* What a folder that is about to be shared holds. */
#pragma once

#include "harden/host.h"

int search_folder(const char *folder, const char *const *key_folders, struct folder_facts *out);
int search_writable(const char *folder, struct writable_facts *out);
git_paths search_git_inputs(strings shares, strings repositories, size_t most);
/* Whether running the file gives privileges. `path` names it for the look at its attributes. */
bool search_is_privileged(const char *path, mode_t mode);
