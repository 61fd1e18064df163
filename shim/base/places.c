#include "base/places.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"

const char *binary_path(void)
{
    char path[PATH_MAX] = "";
    const char *original = getenv(BINARY_VARIABLE);
    bool named =
        readlink("/proc/self/exe", path, sizeof path - 1) > 1 && !text_after(path, "/memfd:");
    return named || !original ? arena_text(path) : original;
}

const char *current_folder(void)
{
    char path[PATH_MAX];
    /* A folder that was deleted has no name, and this one leads nowhere as well. */
    return getcwd(path, sizeof path) ? arena_text(path) : "/proc/self/cwd";
}

/* The XDG specification says to ignore a relative path. */
static const char *folder_from(const char *variable)
{
    const char *value = getenv(variable);
    return value && value[0] == '/' ? value : NULL;
}

const char *user_state_folder(void)
{
    const char *state = folder_from("XDG_STATE_HOME");
    const char *home = folder_from("HOME");
    return state ? path_from(state, "agentsbx")
                 : path_from(home ? home : "/", ".local/state/agentsbx");
}

const char *runtime_folder(void)
{
    if (geteuid() == 0)
        return "/run/agentsbx";
    /* su leaves the variable pointing at the first user's folder. */
    const char *runtime = folder_from("XDG_RUNTIME_DIR");
    return runtime && access(runtime, W_OK) == 0 ? path_from(runtime, "agentsbx")
                                                 : path_from(user_state_folder(), "run");
}
