/* The `process` of a config or an exec. */
#include <string.h>
#include <sys/resource.h>

#include "lib/spec/readers.h"

static const char *const rlimit_names[RLIM_NLIMITS + 1] = {
    [RLIMIT_CPU] = "RLIMIT_CPU",           [RLIMIT_FSIZE] = "RLIMIT_FSIZE",
    [RLIMIT_DATA] = "RLIMIT_DATA",         [RLIMIT_STACK] = "RLIMIT_STACK",
    [RLIMIT_CORE] = "RLIMIT_CORE",         [RLIMIT_RSS] = "RLIMIT_RSS",
    [RLIMIT_NPROC] = "RLIMIT_NPROC",       [RLIMIT_NOFILE] = "RLIMIT_NOFILE",
    [RLIMIT_MEMLOCK] = "RLIMIT_MEMLOCK",   [RLIMIT_AS] = "RLIMIT_AS",
    [RLIMIT_LOCKS] = "RLIMIT_LOCKS",       [RLIMIT_SIGPENDING] = "RLIMIT_SIGPENDING",
    [RLIMIT_MSGQUEUE] = "RLIMIT_MSGQUEUE", [RLIMIT_NICE] = "RLIMIT_NICE",
    [RLIMIT_RTPRIO] = "RLIMIT_RTPRIO",     [RLIMIT_RTTIME] = "RLIMIT_RTTIME",
};

/* Each in the kernel's order. */
static const char *const scheduler_policies[] = {"SCHED_OTHER",    "SCHED_FIFO", "SCHED_RR",
                                                 "SCHED_BATCH",    "SCHED_ISO",  "SCHED_IDLE",
                                                 "SCHED_DEADLINE", NULL};
static const char *const scheduler_flags[] = {
    "SCHED_FLAG_RESET_ON_FORK",  "SCHED_FLAG_RECLAIM",
    "SCHED_FLAG_DL_OVERRUN",     "SCHED_FLAG_KEEP_POLICY",
    "SCHED_FLAG_KEEP_PARAMS",    "SCHED_FLAG_UTIL_CLAMP_MIN",
    "SCHED_FLAG_UTIL_CLAMP_MAX", NULL,
};
static const char *const io_classes[] = {"IOPRIO_CLASS_RT", "IOPRIO_CLASS_BE", "IOPRIO_CLASS_IDLE",
                                         NULL};

enum {
    CLASS_SHIFT = 13,
    LOWEST_PRIORITY = 7,
};

const char *rlimit_name(int resource)
{
    return rlimit_names[resource];
}

static int read_resource(const struct json *value, void *out)
{
    return (*(int *)out = json_read_choice(value, rlimit_names)) < 0 ? -1 : 0;
}

JSON_OBJECT_READER(read_rlimit, REQUIRED("type", read_resource, struct rlimit_setting, resource),
                   FIELD("soft", json_read_u64, struct rlimit_setting, soft),
                   FIELD("hard", json_read_u64, struct rlimit_setting, hard))
SPEC_LIST_READER(read_rlimits, rlimit_settings, read_rlimit)

SPEC_LIST_READER(read_groups, id_list, json_read_id)
JSON_OBJECT_READER(read_user, FIELD("uid", json_read_id, struct user, uid),
                   FIELD("gid", json_read_id, struct user, gid),
                   FIELD("additionalGids", read_groups, struct user, groups),
                   FIELD("umask", maybe_read, struct user, umask))

JSON_OBJECT_READER(read_capabilities,
                   FIELD("bounding", few_strings_read, struct capabilities, bounding),
                   FIELD("effective", few_strings_read, struct capabilities, effective),
                   FIELD("permitted", few_strings_read, struct capabilities, permitted),
                   FIELD("inheritable", few_strings_read, struct capabilities, inheritable),
                   FIELD("ambient", few_strings_read, struct capabilities, ambient))

JSON_OBJECT_READER(read_console_size, FIELD("height", json_read_u32, struct console_size, height),
                   FIELD("width", json_read_u32, struct console_size, width))

static int read_scheduler_policy(const struct json *value, void *out)
{
    struct scheduler *scheduler = out;
    int choice = json_read_choice(value, scheduler_policies);
    scheduler->set = true;
    scheduler->policy = (uint32_t)choice;
    return choice < 0 ? -1 : 0;
}

static int read_scheduler_flags(const struct json *value, void *out)
{
    JSON_EACH(flag, value) {
        int bit = json_read_choice(flag, scheduler_flags);
        if (bit < 0)
            return -1;
        *(uint64_t *)out |= 1U << bit;
    }
    return json_expect(value, JSON_ARRAY);
}

JSON_OBJECT_READER(read_scheduler, WHOLE("policy", read_scheduler_policy),
                   FIELD("nice", json_read_i64, struct scheduler, nice),
                   FIELD("priority", json_read_u32, struct scheduler, priority),
                   FIELD("flags", read_scheduler_flags, struct scheduler, flags),
                   FIELD("runtime", json_read_u64, struct scheduler, runtime),
                   FIELD("deadline", json_read_u64, struct scheduler, deadline),
                   FIELD("period", json_read_u64, struct scheduler, period))

static int read_io_priority(const struct json *value, void *out)
{
    const struct json *class = json_get(value, "class");
    uint64_t priority = json_get_number(value, "priority");
    if (!class || priority > LOWEST_PRIORITY)
        return json_fail(value, "needs a class, and a priority from 0 to %d", LOWEST_PRIORITY);
    int choice = json_read_choice(class, io_classes);
    *(struct maybe *)out = (struct maybe){true, (choice + 1) << CLASS_SHIFT | (int)priority};
    return choice < 0 ? -1 : 0;
}

JSON_OBJECT_READER(read_members, FIELD("args", json_read_strings, struct process, args),
                   FIELD("env", json_read_strings, struct process, env),
                   FIELD("cwd", json_read_text, struct process, cwd),
                   FIELD("terminal", json_read_bool, struct process, terminal),
                   FIELD("consoleSize", read_console_size, struct process, console_size),
                   FIELD("user", read_user, struct process, user),
                   FIELD("capabilities", read_capabilities, struct process, capabilities),
                   FIELD("noNewPrivileges", json_read_bool, struct process, no_new_privileges),
                   FIELD("rlimits", read_rlimits, struct process, rlimits),
                   FIELD("oomScoreAdj", maybe_read, struct process, oom_score_adj),
                   FIELD("apparmorProfile", json_read_text, struct process, apparmor_profile),
                   FIELD("selinuxLabel", json_read_text, struct process, selinux_label),
                   FIELD("scheduler", read_scheduler, struct process, scheduler),
                   FIELD("ioPriority", read_io_priority, struct process, io_priority),
                   WHOLE("execCPUAffinity", unsupported_read))

int process_read(const struct json *value, void *out)
{
    const struct process *process = out;
    if (read_members(value, out) < 0)
        return -1;
    if (!process->args.count)
        return json_fail(value, "args is empty");
    if (!process->cwd || process->cwd[0] != '/')
        return json_fail(value, "cwd is not an absolute path");
    EACH(entry, process->env)
        if (**entry == '=' || !strchr(*entry, '='))
            return json_fail(value, "env[%td] is not NAME=value", entry - process->env.items);

    bool seen[RLIM_NLIMITS] = {false};
    EACH(limit, process->rlimits) {
        if (seen[limit->resource])
            return json_fail(value, "%s appears twice", rlimit_name(limit->resource));
        if (limit->soft > limit->hard)
            return json_fail(value, "%s has soft above hard", rlimit_name(limit->resource));
        seen[limit->resource] = true;
    }
    return 0;
}

int process_parse(const char *text, size_t size, struct process *out)
{
    struct json *document;
    if (json_parse(text, size, 0, &document) < 0 || process_read(document, out) < 0)
        return fail_within("process");
    return 0;
}

static void write_identity(struct json_writer *writer, const struct process *process)
{
    const struct capabilities *sets = &process->capabilities;
    json_open_object(writer, "user");
    json_put_number(writer, "uid", process->user.uid);
    json_put_number(writer, "gid", process->user.gid);
    if (process->user.umask.set)
        json_put_signed(writer, "umask", process->user.umask.value);
    json_open_array(writer, "additionalGids");
    EACH(group, process->user.groups)
        json_put_number(writer, NULL, *group);
    json_close_array(writer);
    json_close_object(writer);

    json_open_object(writer, "capabilities");
    json_put_strings(writer, "bounding", sets->bounding);
    json_put_strings(writer, "effective", sets->effective);
    json_put_strings(writer, "permitted", sets->permitted);
    json_put_strings(writer, "inheritable", sets->inheritable);
    json_put_strings(writer, "ambient", sets->ambient);
    json_close_object(writer);
    json_put_bool(writer, "noNewPrivileges", process->no_new_privileges);
    json_put_text(writer, "apparmorProfile", process->apparmor_profile);
    json_put_text(writer, "selinuxLabel", process->selinux_label);
}

static void write_priorities(struct json_writer *writer, const struct process *process)
{
    const struct scheduler *scheduler = &process->scheduler;
    if (process->oom_score_adj.set)
        json_put_signed(writer, "oomScoreAdj", process->oom_score_adj.value);
    if (process->io_priority.set) {
        json_open_object(writer, "ioPriority");
        json_put_text(writer, "class", io_classes[(process->io_priority.value >> CLASS_SHIFT) - 1]);
        json_put_signed(writer, "priority", process->io_priority.value & LOWEST_PRIORITY);
        json_close_object(writer);
    }
    if (!scheduler->set)
        return;
    json_open_object(writer, "scheduler");
    json_put_text(writer, "policy", scheduler_policies[scheduler->policy]);
    json_put_signed(writer, "nice", scheduler->nice);
    json_put_number(writer, "priority", scheduler->priority);
    json_put_number(writer, "runtime", scheduler->runtime);
    json_put_number(writer, "deadline", scheduler->deadline);
    json_put_number(writer, "period", scheduler->period);
    json_open_array(writer, "flags");
    for (size_t bit = 0; scheduler_flags[bit]; bit++)
        if (scheduler->flags >> bit & 1)
            json_put_text(writer, NULL, scheduler_flags[bit]);
    json_close_array(writer);
    json_close_object(writer);
}

void process_write(struct json_writer *writer, const char *key, const struct process *process)
{
    json_open_object(writer, key);
    json_put_strings(writer, "args", process->args);
    json_put_strings(writer, "env", process->env);
    json_put_text(writer, "cwd", process->cwd);
    json_put_bool(writer, "terminal", process->terminal);
    write_identity(writer, process);
    write_priorities(writer, process);
    json_open_array(writer, "rlimits");
    EACH(limit, process->rlimits) {
        json_open_object(writer, NULL);
        json_put_text(writer, "type", rlimit_name(limit->resource));
        json_put_number(writer, "soft", limit->soft);
        json_put_number(writer, "hard", limit->hard);
        json_close_object(writer);
    }
    json_close_array(writer);
    json_close_object(writer);
}
