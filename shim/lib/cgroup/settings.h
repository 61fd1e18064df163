/* From linux.resources to the values of cgroup files. Nothing here touches the filesystem. */
#pragma once

#include "lib/spec/resources.h"

enum {
    DEFAULT_CPU_PERIOD_US = 100000
};

struct setting {
    const char *file, *value;
    /* What to do where the kernel lacks the file. With none of these, the call fails. */
    const char *other_file, *other_value;
    enum {
        SETTING_REQUIRED,
        SETTING_OPTIONAL,
        SETTING_REQUIRED_WITH_SWAP,
    } need;
};
typedef LIST(struct setting) settings;

/* For a `fresh` group, values that it already has are left out. */
int settings_for_v1(const struct resources *limits, bool fresh, settings *out);
int settings_for_v2(const struct resources *limits, bool fresh, settings *out);
const char *setting_controller(const struct setting *setting);
