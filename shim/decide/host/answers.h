/* The members of struct host that have files of their own. Private to this folder. */
#pragma once

#include "decide/harden/host.h"

bool contents_any_file(const char *path, size_t depth, file_test *test);
int origins_find(const struct file_facts *file, bool below, strings *out);
bool pod_find(const struct host *host, const char *pod_id, const char *policy, const char *network,
              struct pod_namespaces *out);
bool pod_root_listens(const char *path);
int search_folder(const char *folder, const char *const *key_folders, bool writable,
                  struct folder_facts *out);
git_paths search_git_inputs(strings shares, strings repositories, size_t most);
