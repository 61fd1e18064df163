/* kill, pause, resume, update and delete. */
#include <signal.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/units.h"
#include "commands/common.h"
#include "launch/sandbox.h"
#include "lib/state/control.h"
#include "monitor/records.h"

static int parse_signal(const char *text)
{
    uint64_t number;
    if (text_to_number(text, &number) && number < NSIG)
        return (int)number;
    const char *name = strncasecmp(text, "SIG", 3) == 0 ? text + 3 : text;
    for (int signal = 1; signal < SIGRTMIN; signal++)
        if (sigabbrev_np(signal) && strcasecmp(name, sigabbrev_np(signal)) == 0)
            return signal;
    return fail("unknown signal %s", text);
}

int command_kill(const struct globals *globals, strings args)
{
    bool all = false;
    const struct cli_option options[] = {{"all", 'a', .flag = &all}, {0}};
    strings operands;
    struct state state;
    if (options_parse(args, options, OPTIONS_ANYWHERE, &operands) < 0)
        return -1;
    if (operands.count < 1 || operands.count > 2)
        return fail("kill takes a container id and, if not TERM, a signal");
    int signal = operands.count == 2 ? parse_signal(operands.items[1]) : SIGTERM;
    if (signal < 0 || state_load(globals->root, operands.items[0], &state) < 0)
        return -1;
    if (sandbox_kill(&state, signal, all) == 0)
        return 0;
    if (!error_is(FAILURE_NOT_RUNNING))
        return -1;

    /* With no monitor all is ending anyway, unless it is frozen. Engines send --all after the
     * exit. */
    bool frozen = cgroup_is_frozen(&state.cgroups);
    if (all || frozen)
        return cgroup_signal(&state.cgroups, SIGKILL, 0);
    return fail("container not running");
}

static int set_frozen(const struct globals *globals, strings args, bool frozen)
{
    const char *id;
    struct state state;
    if (parse_id(args, NULL, &id) < 0 || state_load_locked(globals->root, id, &state) < 0)
        return -1;
    enum status status = state_status(&state);
    if (status != (frozen ? STATUS_RUNNING : STATUS_PAUSED))
        return fail("container not %s: it is %s", frozen ? "running" : "paused",
                    status_names[status]);
    if (!cgroup_exists(&state.cgroups))
        return fail("pausing needs a cgroup, and this sandbox has none");
    /* Requests are served in turn, so an answer means that a start under way is over. */
    if ((frozen && sandbox_kill(&state, 0, false) < 0) ||
        record_event(&state.audit, id, frozen ? EVENT_PAUSE : EVENT_RESUME) < 0 ||
        cgroup_freeze(&state.cgroups, frozen) < 0)
        return -1;
    /* If it ended meanwhile, nothing is left to thaw init so that it can exit. */
    if (frozen && sandbox_kill(&state, 0, false) < 0) {
        cgroup_freeze(&state.cgroups, false);
        return fail("container not running");
    }
    return 0;
}

int command_pause(const struct globals *globals, strings args)
{
    return set_frozen(globals, args, true);
}

int command_resume(const struct globals *globals, strings args)
{
    return set_frozen(globals, args, false);
}

/* runc's flags, in the order of their sections. */
static const struct update_flag {
    const char *name, *section, *key;
    int (*parse)(const char *text, uint64_t *value); /* NULL for text */
} update_flags[] = {
    {"memory", "memory", "limit", parse_size},
    {"memory-reservation", "memory", "reservation", parse_size},
    {"memory-swap", "memory", "swap", parse_size},
    {"cpu-share", "cpu", "shares", parse_count},
    {"cpu-quota", "cpu", "quota", parse_count},
    {"cpu-period", "cpu", "period", parse_count},
    {"cpuset-cpus", "cpu", "cpus", NULL},
    {"cpuset-mems", "cpu", "mems", NULL},
    {"pids-limit", "pids", "limit", parse_count},
    {"blkio-weight", "blockIO", "weight", parse_count},
};

static int resources_from_flags(const char *const *values, struct buffer *out)
{
    struct json_writer writer;
    int result = 0;
    json_begin(&writer, out, false);
    json_open_object(&writer, NULL);
    for (size_t i = 0; i < COUNT_OF(update_flags); i++) {
        const struct update_flag *flag = &update_flags[i];
        uint64_t value = UNLIMITED;
        if (i == 0 || !text_equal(flag->section, flag[-1].section))
            json_open_object(&writer, flag->section);
        if (!values[i] || !flag->parse)
            json_put_text(&writer, flag->key, values[i]);
        else if (text_equal(values[i], "-1") || flag->parse(values[i], &value) == 0)
            json_put_signed(&writer, flag->key, (int64_t)value);
        else
            result = fail_within("--%s", flag->name);
        if (i + 1 == COUNT_OF(update_flags) || !text_equal(flag->section, flag[1].section))
            json_close_object(&writer);
    }
    json_close_object(&writer);
    json_end(&writer);
    return result;
}

int command_update(const struct globals *globals, strings args)
{
    const char *path = NULL;
    const char *values[COUNT_OF(update_flags)] = {NULL};
    struct cli_option options[COUNT_OF(update_flags) + 2] = {{"resources", 'r', .text = &path}};
    for (size_t i = 0; i < COUNT_OF(update_flags); i++)
        options[i + 1] = (struct cli_option){update_flags[i].name, .text = &values[i]};

    struct state state;
    AUTO_BUFFER struct buffer text = {0};
    if (parse_container(globals, args, options, &state) < 0)
        return -1;
    int read = !path                   ? resources_from_flags(values, &text)
               : text_equal(path, "-") ? read_all(STDIN_FILENO, JSON_MAX_BYTES, &text)
                                       : read_file(AT_FDCWD, path, JSON_MAX_BYTES, &text);
    /* A copy, so that the monitor never waits on a slow writer. */
    AUTO_CLOSE int file = read < 0 ? -1 : file_in_memory(text.data, text.size);
    return file < 0 ? -1 : control_ask(state.dir, CONTROL_UPDATE, NULL, 0, &file, 1, NULL);
}

int command_delete(const struct globals *globals, strings args)
{
    bool force = false;
    const struct cli_option options[] = {{"force", 'f', .flag = &force}, {0}};
    const char *id;
    struct state state;
    if (parse_id(args, options, &id) < 0)
        return -1;
    if (state_load_locked(globals->root, id, &state) < 0)
        return force && errno == ENOENT ? 0 : -1;
    enum status status = force ? STATUS_STOPPED : state_status(&state);
    if (status != STATUS_STOPPED)
        return fail("container %s is %s; kill it first, or use --force", id, status_names[status]);
    return teardown(&state);
}
