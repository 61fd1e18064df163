#include "lib/spec/spec.h"

#include <fcntl.h>
#include <linux/personality.h>
#include <linux/sched.h>
#include <sys/stat.h>

#include "base/path.h"
#include "lib/spec/readers.h"

const struct namespace_type namespace_types[NS_COUNT] = {
    [NS_USER] = {"user", "user", CLONE_NEWUSER},
    [NS_PID] = {"pid", "pid", CLONE_NEWPID},
    [NS_NETWORK] = {"network", "net", CLONE_NEWNET},
    [NS_IPC] = {"ipc", "ipc", CLONE_NEWIPC},
    [NS_UTS] = {"uts", "uts", CLONE_NEWUTS},
    [NS_CGROUP] = {"cgroup", "cgroup", CLONE_NEWCGROUP},
    [NS_TIME] = {"time", "time", CLONE_NEWTIME},
    [NS_MOUNT] = {"mount", "mnt", CLONE_NEWNS},
};

const char *const hook_stage_names[HOOK_STAGES + 1] = {
    "prestart", "createRuntime", "createContainer", "startContainer", "poststart", "poststop", NULL,
};

int unsupported_read(const struct json *value, void *out)
{
    (void)out;
    return value->size ? json_fail(value, "agentsbx does not support this") : 0;
}

int spec_check_length(const struct json *list)
{
    if (list->type != JSON_STRING && list->size > SPEC_MAX_ENTRIES)
        return json_fail(list, "more than the limit of %d entries", SPEC_MAX_ENTRIES);
    return 0;
}

int few_strings_read(const struct json *value, void *out)
{
    return spec_check_length(value) < 0 ? -1 : json_read_strings(value, out);
}

JSON_OBJECT_READER(read_id_range, FIELD("containerID", json_read_u32, struct id_mapping, inside),
                   FIELD("hostID", json_read_u32, struct id_mapping, outside),
                   REQUIRED("size", json_read_u32, struct id_mapping, size))

static int read_id_mapping(const struct json *value, struct id_mapping *range)
{
    if (read_id_range(value, range) < 0)
        return -1;
    /* A range that wrapped round would reach id 0 without naming it. */
    uint32_t room = UINT32_MAX - range->size;
    return range->inside > room || range->outside > room
               ? json_fail(value, "the range runs past the last id")
               : 0;
}
SPEC_LIST_READER(read_id_mappings, id_mappings, read_id_mapping)

int id_mappings_read(const struct json *value, void *out)
{
    return read_id_mappings(value, out);
}

static int read_absolute_path(const struct json *value, void *out)
{
    if (json_read_text(value, out) < 0)
        return -1;
    return value->text[0] == '/' ? 0 : json_fail(value, "not an absolute path");
}
SPEC_LIST_READER(read_absolute_paths, strings, read_absolute_path)

JSON_OBJECT_READER(read_hook, REQUIRED("path", read_absolute_path, struct hook, path),
                   FIELD("args", json_read_strings, struct hook, args),
                   FIELD("env", json_read_strings, struct hook, env),
                   FIELD("timeout", json_read_u32, struct hook, timeout_seconds))
SPEC_LIST_READER(read_hook_list, hook_list, read_hook)

int hooks_read(const struct json *value, void *out)
{
    return read_hook_list(value, out);
}

void spec_write_hooks(struct json_writer *writer, const char *key, hook_list hooks)
{
    json_open_array(writer, key);
    EACH(hook, hooks) {
        json_open_object(writer, NULL);
        json_put_text(writer, "path", hook->path);
        json_put_strings(writer, "args", hook->args);
        json_put_strings(writer, "env", hook->env);
        json_put_number(writer, "timeout", hook->timeout_seconds);
        json_close_object(writer);
    }
    json_close_array(writer);
}

static int read_hook_stages(const struct json *value, void *out)
{
    struct json_field fields[HOOK_STAGES + 1] = {{0}};
    for (size_t stage = 0; stage < HOOK_STAGES; stage++)
        fields[stage] = (struct json_field){hook_stage_names[stage], hooks_read,
                                            stage * sizeof(hook_list), false};
    return json_read_object(value, fields, out);
}

JSON_OBJECT_READER(read_namespace, REQUIRED("type", json_read_text, struct pair, key),
                   FIELD("path", json_read_text, struct pair, value))

static int read_namespaces(const struct json *value, void *out)
{
    struct namespace *namespaces = out;
    JSON_EACH(item, value) {
        struct pair asked = {"", ""};
        if (read_namespace(item, &asked) < 0)
            return -1;
        size_t kind = 0;
        while (kind < NS_COUNT && !text_equal(asked.key, namespace_types[kind].name))
            kind++;
        if (kind == NS_COUNT)
            return json_fail(item, "unknown namespace type %s", asked.key);
        if (namespaces[kind].wanted)
            return json_fail(item, "the %s namespace appears twice", asked.key);
        if (*asked.value && *asked.value != '/')
            return json_fail(item, "path is not absolute");
        namespaces[kind] = (struct namespace){true, *asked.value ? asked.value : NULL};
    }
    return json_expect(value, JSON_ARRAY);
}

static int read_device_type(const struct json *value, void *out)
{
    static const char *const names[] = {"c", "u", "b", "p", NULL};
    static const mode_t types[] = {S_IFCHR, S_IFCHR, S_IFBLK, S_IFIFO};
    int choice = json_read_choice(value, names);
    *(mode_t *)out |= choice < 0 ? 0 : types[choice];
    return choice < 0 ? -1 : 0;
}

static int read_device_mode(const struct json *value, void *out)
{
    uint32_t mode;
    int result = json_read_u32(value, &mode);
    *(mode_t *)out = (*(mode_t *)out & S_IFMT) | (mode & ALLPERMS);
    return result;
}

JSON_OBJECT_READER(read_device_members, REQUIRED("path", read_absolute_path, struct device, path),
                   REQUIRED("type", read_device_type, struct device, mode),
                   FIELD("fileMode", read_device_mode, struct device, mode),
                   FIELD("major", json_read_u32, struct device, major),
                   FIELD("minor", json_read_u32, struct device, minor),
                   FIELD("uid", json_read_id, struct device, uid),
                   FIELD("gid", json_read_id, struct device, gid))

static int read_device(const struct json *value, struct device *device)
{
    device->mode = DEFFILEMODE;
    return read_device_members(value, device);
}
SPEC_LIST_READER(read_devices, device_list, read_device)

static int read_personality(const struct json *value, void *out)
{
    static const char *const names[] = {"LINUX", "LINUX32", NULL};
    const struct json *domain = json_get(value, "domain");
    int choice = domain ? json_read_choice(domain, names) : json_fail(value, "domain is missing");
    *(struct maybe *)out = (struct maybe){true, choice ? PER_LINUX32 : PER_LINUX};
    return choice < 0 ? -1 : 0;
}

JSON_OBJECT_READER(read_time_offset, FIELD("secs", json_read_i64, struct time_offset, seconds),
                   FIELD("nanosecs", json_read_u32, struct time_offset, nanoseconds))
JSON_OBJECT_READER(read_time_offsets,
                   FIELD("monotonic", read_time_offset, struct spec, monotonic_offset),
                   FIELD("boottime", read_time_offset, struct spec, boottime_offset))

JSON_OBJECT_READER(read_linux, FIELD("namespaces", read_namespaces, struct spec, namespaces),
                   FIELD("uidMappings", id_mappings_read, struct spec, maps.uids),
                   FIELD("gidMappings", id_mappings_read, struct spec, maps.gids),
                   WHOLE("timeOffsets", read_time_offsets),
                   FIELD("devices", read_devices, struct spec, devices),
                   FIELD("cgroupsPath", json_read_text, struct spec, cgroups_path),
                   FIELD("resources", resources_read, struct spec, resources),
                   FIELD("sysctl", pairs_read, struct spec, sysctls),
                   FIELD("seccomp", seccomp_read, struct spec, seccomp),
                   FIELD("rootfsPropagation", propagation_read, struct spec, root_propagation),
                   FIELD("maskedPaths", read_absolute_paths, struct spec, masked_paths),
                   FIELD("readonlyPaths", read_absolute_paths, struct spec, readonly_paths),
                   FIELD("mountLabel", json_read_text, struct spec, mount_label),
                   FIELD("personality", read_personality, struct spec, personality),
                   WHOLE("intelRdt", unsupported_read), WHOLE("netDevices", unsupported_read),
                   WHOLE("memoryPolicy", unsupported_read))

JSON_OBJECT_READER(read_root, REQUIRED("path", json_read_text, struct root, path),
                   FIELD("readonly", json_read_bool, struct root, readonly))
SPEC_LIST_READER(read_mounts, mount_list, mount_read)

JSON_OBJECT_READER(read_config, REQUIRED("ociVersion", json_read_text, struct spec, version),
                   FIELD("process", process_read, struct spec, process),
                   REQUIRED("root", read_root, struct spec, root),
                   FIELD("hostname", json_read_text, struct spec, hostname),
                   FIELD("domainname", json_read_text, struct spec, domainname),
                   FIELD("mounts", read_mounts, struct spec, mounts),
                   FIELD("hooks", read_hook_stages, struct spec, hooks),
                   FIELD("annotations", pairs_read, struct spec, annotations),
                   WHOLE("linux", read_linux))

int spec_read(const struct json *value, void *out)
{
    struct spec *spec = out;
    *spec = (struct spec){0};
    if (read_config(value, spec) < 0)
        return -1;
    if (!text_after(spec->version, "1."))
        return fail("ociVersion: %.40s is not supported; 1.x is", spec->version);
    if (!*spec->root.path)
        return fail("root.path is empty");
    const struct namespace *user = &spec->namespaces[NS_USER];
    if (user->wanted && !user->path && (!spec->maps.uids.count || !spec->maps.gids.count))
        return fail("linux: a new user namespace needs uidMappings and gidMappings");
    if (!user->wanted && (spec->maps.uids.count || spec->maps.gids.count))
        return fail("linux: uidMappings and gidMappings need a user namespace");
    return 0;
}

int spec_load(const char *bundle, struct spec *out)
{
    const char *path = path_from(bundle, "config.json");
    struct json *document;
    if (json_parse_file(AT_FDCWD, path, 0, &document) < 0)
        return -1;
    if (spec_read(document, out) < 0)
        return fail_within("%s", path);
    out->root.path = path_from(bundle, out->root.path);
    EACH(mount, out->mounts)
        if (mount->kind == MOUNT_BIND)
            mount->source = path_from(bundle, mount->source);
    return 0;
}
