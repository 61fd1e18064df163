/* The container engines that agentsbx can register with. These functions only transform text. */
#pragma once

#include "base/text.h"

struct runtime {
    const char *name;
    const char *path; /* the binary; NULL to remove the runtime */
};
typedef LIST(struct runtime) runtime_list;

struct config_file {
    const char *path;
    const char *text; /* "" if there is no file */
};

struct engine_setup {
    const char *name;
    const char *program; /* on PATH where the engine is installed */
    const char *config;
    const char *reload; /* the command that makes a change count, or NULL if none is needed */
    const char *usage;  /* what comes before the runtime's name when someone selects it */
    /* Leaves the text as it is if there is nothing to change. */
    int (*edit)(struct config_file *file, const struct runtime *runtime);
    int (*list)(const struct config_file *file, runtime_list *out);
};

extern const struct engine_setup docker_engine, containerd_engine, podman_engine;
#define ALL_ENGINES &docker_engine, &containerd_engine, &podman_engine

#define fail_still_default(name) \
    fail("%s is the engine's default runtime; choose another default first", name)
