/* What a folder that is about to be shared holds. */
#pragma once

#include "decide/harden/host.h"

int search_folder(const char *folder, const char *const *key_folders, bool writable,
                  struct folder_facts *out);
git_paths search_git_inputs(strings shares, strings repositories, size_t most);
