/* The runtimes of containerd's CRI plugin, in config.toml. */
#include <glob.h>

#include "base/path.h"
#include "commands/setup/config_file.h"
#include "commands/setup/toml.h"

#define RUNC_SHIM "\"io.containerd.runc.v2\""

/* The plugin's name in each version of the file. */
static const char *const plugin_names[] = {"cri", "io.containerd.grpc.v1.cri",
                                           "io.containerd.cri.v1.runtime"};

struct config {
    struct toml toml;
    const char *plugin;
    strings runtimes; /* the table */
    const char *default_runtime;
};

static int read_config(const char *text, struct config *config)
{
    if (toml_parse(text, &config->toml) < 0)
        return -1;
    const char *written = toml_value(&config->toml, STRINGS("version"));
    uint64_t version = config->toml.statements.count ? 1 : 2;
    if (written &&
        (!text_to_number(written, &version) || !version || version > COUNT_OF(plugin_names)))
        return fail("agentsbx knows versions 1 to 3 of this file, not %.20s", written);
    config->plugin = plugin_names[version - 1];
    strings section = STRINGS("plugins", config->plugin, "containerd");
    config->runtimes = toml_child(section, "runtimes");
    strings chosen = toml_strings(&config->toml, toml_child(section, "default_runtime_name"));
    config->default_runtime = chosen.count ? chosen.items[0] : "runc";
    return 0;
}

static strings key_of(const struct config *config, const char *runtime, const char *key)
{
    return toml_child(toml_child(config->runtimes, runtime), key);
}

static strings option_of(const struct config *config, const char *runtime, const char *option)
{
    return toml_child(key_of(config, runtime, "options"), option);
}

static int check_import(const char *path, const struct config *config)
{
    struct config_file file;
    struct toml toml;
    if (config_file_read(path, &file) < 0 || toml_parse(file.text, &toml) < 0)
        return fail_within("import %s", path);
    if (!text_equal(file.text, config->toml.text) &&
        toml_members(&toml, STRINGS("plugins", config->plugin)).count)
        return fail("the import %s can replace its CRI settings; name that file with --config",
                    path);
    return 0;
}

static int check_imports(const char *path, const struct config *config)
{
    int result = 0;
    strings patterns = toml_strings(&config->toml, STRINGS("imports"));
    EACH(pattern, patterns) {
        glob_t found = {0};
        if (glob(path_from(path_parent(path), *pattern), 0, NULL, &found) == 0)
            for (size_t i = 0; i < found.gl_pathc && result == 0; i++)
                result = check_import(found.gl_pathv[i], config);
        globfree(&found);
    }
    return result;
}

static int set_if_absent(struct config *config, strings key, const char *value)
{
    return toml_find(&config->toml, key) ? 0 : toml_set(&config->toml, key, value);
}

static int add(struct config *config, const struct runtime *runtime)
{
    struct toml *toml = &config->toml;
    const char *name = runtime->name;
    strings disabled = toml_strings(toml, STRINGS("disabled_plugins"));
    for (size_t i = 0; i < COUNT_OF(plugin_names); i++)
        if (strings_contain(disabled, plugin_names[i]))
            return fail("disabled_plugins turns off %s, which Kubernetes needs; for Docker, run "
                        "agentsbx setup docker",
                        plugin_names[i]);
    if (!toml->statements.count && toml_set(toml, STRINGS("version"), "2") < 0)
        return -1;
    /* containerd 1.x forgets its built-in runc as soon as the file lists any runtime. */
    if (!toml_members(toml, config->runtimes).count &&
        toml_set(toml, key_of(config, "runc", "runtime_type"), RUNC_SHIM) < 0)
        return -1;

    /* The cgroup driver must be the kubelet's, which the default runtime already follows. */
    const char *systemd =
        toml_value(toml, option_of(config, config->default_runtime, "SystemdCgroup"));
    strings binary = option_of(config, name, "BinaryName");
    if (set_if_absent(config, key_of(config, name, "runtime_type"), RUNC_SHIM) < 0 ||
        set_if_absent(config, key_of(config, name, "pod_annotations"), "[\"agentsbx.*\"]") < 0 ||
        set_if_absent(config, key_of(config, name, "container_annotations"),
                      "[\"io.kubernetes.container.ports\"]") < 0 ||
        (!strings_contain(toml_strings(toml, binary), runtime->path) &&
         toml_set(toml, binary, arena_format("\"%s\"", runtime->path)) < 0))
        return -1;
    return systemd ? set_if_absent(config, option_of(config, name, "SystemdCgroup"), systemd) : 0;
}

static int drop(struct config *config, const char *name)
{
    struct toml *toml = &config->toml;
    if (text_equal(config->default_runtime, name))
        return fail_still_default(name);
    if (toml_remove(toml, toml_child(config->runtimes, name)) < 0)
        return -1;
    strings runc = toml_child(config->runtimes, "runc");
    const struct toml_statement *header = toml_find(toml, runc);
    bool only_ours = header && header->marked && toml_members(toml, runc).count == 1 &&
                     toml_members(toml, config->runtimes).count == 1;
    return only_ours ? toml_remove(toml, runc) : 0;
}

static int edit(struct config_file *file, const struct runtime *runtime)
{
    struct config config;
    if (read_config(file->text, &config) < 0 ||
        (runtime->path && check_imports(file->path, &config) < 0) ||
        (runtime->path ? add(&config, runtime) : drop(&config, runtime->name)) < 0)
        return -1;
    file->text = config.toml.text;
    return 0;
}

static int list(const struct config_file *file, runtime_list *out)
{
    struct config config;
    if (read_config(file->text, &config) < 0)
        return -1;
    strings names = toml_members(&config.toml, config.runtimes);
    EACH(name, names) {
        strings paths = toml_strings(&config.toml, option_of(&config, *name, "BinaryName"));
        *LIST_ADD(out) = (struct runtime){*name, paths.count ? paths.items[0] : NULL};
    }
    return 0;
}

const struct engine_setup containerd_engine = {
    .name = "containerd",
    .program = "containerd",
    .config = "/etc/containerd/config.toml",
    .reload = "systemctl restart containerd",
    .usage = "a RuntimeClass with handler: ",
    .edit = edit,
    .list = list,
};
