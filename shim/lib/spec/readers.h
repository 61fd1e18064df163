/* The readers that the parts of a config share. */
#pragma once

#include "lib/spec/spec.h"

enum {
    SPEC_MAX_ENTRIES = 4096 /* in a list of mounts, devices, hooks, groups, paths or rules */
};

json_reader mount_read, propagation_read, seccomp_read, id_mappings_read, maybe_read;
/* For a feature that agentsbx lacks: refuses it by name unless it is empty. */
json_reader unsupported_read;
/* strings, but at most SPEC_MAX_ENTRIES. */
json_reader few_strings_read;

int spec_check_length(const struct json *list);

#define SPEC_LIST_READER(name, list_type, read_item)                             \
    JSON_LIST_READER(name##_unbounded, list_type, read_item)                     \
    static int name(const struct json *value, void *out)                         \
    {                                                                            \
        return spec_check_length(value) < 0 ? -1 : name##_unbounded(value, out); \
    }
