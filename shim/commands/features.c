/* features and spec: what this runtime takes, and a config to start from. */
#include <string.h>

#include "base/fd.h"
#include "base/path.h"
#include "commands/common.h"
#include "lib/kernel/creds.h"

static void put_switch(struct json_writer *writer, const char *key, bool enabled)
{
    json_open_object(writer, key);
    json_put_bool(writer, "enabled", enabled);
    json_close_object(writer);
}

static void put_seccomp(struct json_writer *writer)
{
    strings actions = strings_from(filter_action_names);
    strings_add(&actions, "SCMP_ACT_KILL");
    json_open_object(writer, "seccomp");
    json_put_bool(writer, "enabled", true);
    json_put_strings(writer, "actions", actions);
    json_put_strings(writer, "operators", strings_from(comparison_names));
    json_put_strings(writer, "knownFlags", strings_from(seccomp_flag_names));
    json_put_strings(writer, "supportedFlags", strings_from(seccomp_flag_names));
    json_close_object(writer);
}

static void put_linux(struct json_writer *writer)
{
    strings namespaces = {0};
    for (size_t kind = 0; kind < NS_COUNT; kind++)
        strings_add(&namespaces, namespace_types[kind].name);
    json_open_object(writer, "linux");
    json_put_strings(writer, "namespaces", namespaces);
    json_put_strings(writer, "capabilities", capability_names());
    json_open_object(writer, "cgroup");
    json_put_bool(writer, "v1", true);
    json_put_bool(writer, "v2", true);
    json_put_bool(writer, "systemd", true);
    json_close_object(writer);
    put_seccomp(writer);
    put_switch(writer, "apparmor", true);
    put_switch(writer, "selinux", true);
    json_open_object(writer, "mountExtensions");
    put_switch(writer, "idmap", true);
    json_close_object(writer);
    json_close_object(writer);
}

int command_features(const struct globals *globals, strings args)
{
    (void)globals;
    if (args.count > 1)
        return fail("features takes no arguments");
    struct json_output output;
    struct json_writer *writer = output_begin(&output, true);
    json_open_object(writer, NULL);
    json_put_text(writer, "ociVersionMin", "1.0.0");
    json_put_text(writer, "ociVersionMax", OCI_VERSION);
    json_put_strings(writer, "hooks", strings_from(hook_stage_names));
    json_put_strings(writer, "mountOptions", mount_option_names());
    put_linux(writer);
    json_close_object(writer);
    return output_end(&output);
}

static const char starting_config[] =
    "{\n"
    "  \"ociVersion\": \"" OCI_VERSION "\",\n"
    "  \"process\": {\n"
    "    \"terminal\": true,\n"
    "    \"user\": {\"uid\": 0, \"gid\": 0},\n"
    "    \"args\": [\"sh\"],\n"
    "    \"env\": [\"PATH=" STANDARD_PATH "\", \"TERM=xterm\"],\n"
    "    \"cwd\": \"/\",\n"
    "    \"noNewPrivileges\": true\n"
    "  },\n"
    "  \"root\": {\"path\": \"rootfs\", \"readonly\": true},\n"
    "  \"hostname\": \"sandbox\",\n"
    "  \"mounts\": [\n"
    "    {\"destination\": \"/proc\", \"type\": \"proc\", \"source\": \"proc\"},\n"
    "    {\"destination\": \"/dev\", \"type\": \"tmpfs\", \"source\": \"tmpfs\",\n"
    "     \"options\": [\"nosuid\", \"mode=755\", \"size=65536k\"]},\n"
    "    {\"destination\": \"/dev/pts\", \"type\": \"devpts\", \"source\": \"devpts\",\n"
    "     \"options\": [\"nosuid\", \"noexec\", \"newinstance\", \"ptmxmode=0666\"]},\n"
    "    {\"destination\": \"/sys\", \"type\": \"sysfs\", \"source\": \"sysfs\",\n"
    "     \"options\": [\"nosuid\", \"noexec\", \"nodev\", \"ro\"]}\n"
    "  ],\n"
    "  \"linux\": {\n"
    "    \"namespaces\": [{\"type\": \"pid\"}, {\"type\": \"network\"}, {\"type\": \"ipc\"},\n"
    "                   {\"type\": \"uts\"}, {\"type\": \"mount\"}]\n"
    "  }\n"
    "}\n";

int command_spec(const struct globals *globals, strings args)
{
    const char *bundle = ".";
    const struct cli_option options[] = {{"bundle", 'b', .text = &bundle}, {0}};
    strings operands;
    (void)globals;
    if (options_parse(args, options, OPTIONS_ANYWHERE, &operands) < 0)
        return -1;
    const char *path = path_from(bundle, "config.json");
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return file < 0 || write_all(file, starting_config, strlen(starting_config)) < 0
               ? fail_errno("write %s", path)
               : 0;
}
