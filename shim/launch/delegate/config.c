/* The hardened spec as an OCI config. Limits are absent: the delegate runs within our cgroup. */
#include <linux/mount.h>

#include "launch/delegate/delegate.h"

static void write_mount(struct json_writer *writer, const struct mount *mount, const char *rootfs)
{
    uint64_t flags = mount->flags.set | mount->tree_flags.set;
    /* The delegate makes the views of its kernel itself. All that holds data is ours. */
    bool fresh =
        mount->kind == MOUNT_FILESYSTEM && (!text_equal(mount->type, "tmpfs") ||
                                            TEXT_IS_ONE_OF(mount->destination, "/dev", "/dev/shm"));
    strings options = fresh ? STRINGS("nosuid") : STRINGS("rbind", "nosuid", "nodev");
    if (flags & MOUNT_ATTR_RDONLY)
        strings_add(&options, "ro");
    if (flags & MOUNT_ATTR_NOEXEC)
        strings_add(&options, "noexec");
    if (fresh && flags & MOUNT_ATTR_NODEV)
        strings_add(&options, "nodev");
    if (fresh)
        strings_extend(&options, mount->options);

    json_open_object(writer, NULL);
    json_put_text(writer, "destination", mount->destination);
    json_put_text(writer, "type", fresh ? mount->type : "bind");
    json_put_text(writer, "source",
                  fresh ? mount->type : arena_format("%s%s", rootfs, mount->destination));
    json_put_strings(writer, "options", options);
    json_close_object(writer);
}

static void write_rule(struct json_writer *writer, const struct syscall_rule *rule, strings names)
{
    json_open_object(writer, NULL);
    json_put_strings(writer, "names", names);
    json_put_text(writer, "action", filter_action_names[rule->action]);
    if (rule->error.set)
        json_put_signed(writer, "errnoRet", rule->error.value);
    json_open_array(writer, "args");
    EACH(condition, rule->conditions) {
        json_open_object(writer, NULL);
        json_put_number(writer, "index", condition->index);
        json_put_text(writer, "op", comparison_names[condition->op]);
        json_put_number(writer, "value", condition->value);
        json_put_number(writer, "valueTwo", condition->value_two);
        json_close_object(writer);
    }
    json_close_array(writer);
    json_close_object(writer);
}

static void write_allowlist(struct json_writer *writer, const struct seccomp_profile *list)
{
    strings named = {0};
    json_open_object(writer, "seccomp");
    json_put_text(writer, "defaultAction", filter_action_names[FILTER_ERRNO]);
    json_open_array(writer, "syscalls");
    EACH(rule, list->rules) {
        strings names = {0};
        EACH(name, rule->names)
            if (rule->conditions.count || !strings_contain(named, *name))
                strings_add(&names, *name);
        strings_extend(&named, names);
        if (names.count && rule->action != FILTER_REFUSE)
            write_rule(writer, rule, names);
    }
    json_close_array(writer);
    json_close_object(writer);
}

static void write_linux(struct json_writer *writer, const struct plan *plan)
{
    /* With no network namespace named, it stays in the sealed one. */
    static const enum namespace_kind own[] = {NS_PID, NS_IPC, NS_UTS, NS_MOUNT};
    json_open_object(writer, "linux");
    json_open_array(writer, "namespaces");
    for (size_t i = 0; i < COUNT_OF(own); i++) {
        json_open_object(writer, NULL);
        json_put_text(writer, "type", namespace_types[own[i]].name);
        json_close_object(writer);
    }
    json_close_array(writer);
    json_put_strings(writer, "maskedPaths", plan->spec.masked_paths);
    json_put_strings(writer, "readonlyPaths", plan->spec.readonly_paths);
    if (plan->delegate_filters)
        write_allowlist(writer, &plan->syscalls.allowlist);
    json_close_object(writer);
}

void delegate_write_config(struct json_writer *writer, const struct plan *plan, const char *rootfs)
{
    json_open_object(writer, NULL);
    json_put_text(writer, "ociVersion", "1.0.2");
    json_put_text(writer, "hostname", plan->spec.hostname);
    process_write(writer, "process", &plan->main.process);
    json_open_object(writer, "root");
    json_put_text(writer, "path", rootfs);
    json_put_bool(writer, "readonly", true);
    json_close_object(writer);
    json_open_array(writer, "mounts");
    EACH(mount, plan->spec.mounts)
        if (mount->kind != MOUNT_SYMLINK &&
            mount->kind != MOUNT_TEXT) /* those come with the root */
            write_mount(writer, mount, rootfs);
    json_close_array(writer);
    write_linux(writer, plan);
    json_close_object(writer);
}
