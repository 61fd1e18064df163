/* Podman's containers.conf. */
#include <string.h>

#include "commands/setup/engine.h"
#include "commands/setup/toml.h"

#define RUNTIMES STRINGS("engine", "runtimes")

static int add(struct toml *toml, const struct runtime *runtime)
{
    strings key = toml_child(RUNTIMES, runtime->name);
    strings paths = toml_strings(toml, key);
    if (paths.count && text_equal(paths.items[0], runtime->path))
        return 0;
    /* Podman takes the first of the list that exists. */
    strings quoted = STRINGS(arena_format("\"%s\"", runtime->path));
    EACH(path, paths)
        if (!text_equal(*path, runtime->path))
            strings_add(&quoted, arena_format("\"%s\"", *path));
    const char *old = toml_value(toml, key);
    if (old && strpbrk(old, "#'"))
        return fail("engine.runtimes.%s is a list that agentsbx cannot rewrite; put %s first in it",
                    runtime->name, runtime->path);
    return toml_set(toml, key, arena_format("[%s]", strings_join(quoted, ", ")));
}

static int drop(struct toml *toml, const char *name)
{
    if (strings_contain(toml_strings(toml, STRINGS("engine", "runtime")), name))
        return fail_still_default(name);
    if (toml_remove(toml, toml_child(RUNTIMES, name)) < 0)
        return -1;
    const struct toml_statement *header = toml_find(toml, RUNTIMES);
    if (header && header->marked && !toml_members(toml, RUNTIMES).count)
        return toml_remove(toml, RUNTIMES);
    return 0;
}

static int edit(struct config_file *file, const struct runtime *runtime)
{
    struct toml toml;
    if (toml_parse(file->text, &toml) < 0 ||
        (runtime->path ? add(&toml, runtime) : drop(&toml, runtime->name)) < 0)
        return -1;
    file->text = toml.text;
    return 0;
}

static int list(const struct config_file *file, runtime_list *out)
{
    struct toml toml;
    if (toml_parse(file->text, &toml) < 0)
        return -1;
    strings names = toml_members(&toml, RUNTIMES);
    EACH(name, names) {
        strings paths = toml_strings(&toml, toml_child(RUNTIMES, *name));
        *LIST_ADD(out) = (struct runtime){*name, paths.count ? paths.items[0] : NULL};
    }
    return 0;
}

const struct engine_setup podman_engine = {
    .name = "podman",
    .program = "podman",
    .config = "/etc/containers/containers.conf",
    .usage = "podman --runtime ",
    .edit = edit,
    .list = list,
};
