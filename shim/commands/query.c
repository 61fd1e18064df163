/* state, list, ps and events. */
#include <limits.h>
#include <stdio.h>

#include "base/columns.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/units.h"
#include "commands/common.h"

static void put_state(struct json_writer *writer, const struct state *state)
{
    json_open_object(writer, NULL);
    state_write(writer, state, state_status(state));
    json_close_object(writer);
}

int command_state(const struct globals *globals, strings args)
{
    struct state state;
    struct json_output output;
    if (parse_container(globals, args, NULL, &state) < 0)
        return -1;
    put_state(output_begin(&output, true), &state);
    return output_end(&output);
}

static struct cells row_for(const struct state *state)
{
    enum status status = state_status(state);
    return CELLS(state->id, arena_format("%d", status == STATUS_STOPPED ? 0 : state->init.pid),
                 status_names[status], state->bundle, state->created);
}

int command_list(const struct globals *globals, strings args)
{
    const char *format = NULL;
    bool quiet = false;
    bool json;
    const struct cli_option options[] = {
        {"format", 'f', .text = &format}, {"quiet", 'q', .flag = &quiet}, {0}};
    strings operands;
    if (options_parse(args, options, OPTIONS_ANYWHERE, &operands) < 0 ||
        parse_format(format, &json) < 0)
        return -1;
    strings ids = state_list(globals->root);
    if (quiet) {
        EACH(id, ids)
            puts(*id);
        return 0;
    }

    struct columns table = {0};
    struct json_output output;
    columns_add_row(&table, CELLS("ID", "PID", "STATUS", "BUNDLE", "CREATED"));
    if (json)
        json_open_array(output_begin(&output, false), NULL);
    EACH(id, ids) {
        struct state state;
        bool still_there = state_load(globals->root, *id, &state) == 0;
        if (still_there && json)
            put_state(&output.writer, &state);
        else if (still_there)
            columns_add_row(&table, row_for(&state));
        close_fd(&state.dir);
    }
    if (!json) {
        columns_print(&table);
        return 0;
    }
    json_close_array(&output.writer);
    return output_end(&output);
}

static const char *command_line_of(pid_t pid)
{
    AUTO_BUFFER struct buffer line = {0};
    (void)read_file(AT_FDCWD, arena_format("/proc/%d/cmdline", pid), 4096,
                    &line); /* the start will do */
    for (size_t i = 0; i + 1 < line.size; i++)
        if (!line.data[i])
            line.data[i] = ' ';
    return arena_copy(line.data, line.size);
}

int command_ps(const struct globals *globals, strings args)
{
    const char *format = NULL;
    const struct cli_option options[] = {{"format", 'f', .text = &format}, {0}};
    struct state state;
    pid_list pids = {0};
    bool json;
    if (parse_container(globals, args, options, &state) < 0 || parse_format(format, &json) < 0 ||
        cgroup_pids(&state.cgroups, &pids) < 0)
        return -1;
    if (json) {
        struct json_output output;
        json_open_array(output_begin(&output, false), NULL);
        EACH(pid, pids)
            json_put_signed(&output.writer, NULL, *pid);
        json_close_array(&output.writer);
        return output_end(&output);
    }
    struct columns table = {0};
    columns_add_row(&table, CELLS("PID", "COMMAND"));
    EACH(pid, pids)
        columns_add_row(&table, CELLS(arena_format("%d", *pid), command_line_of(*pid)));
    columns_print(&table);
    return 0;
}

static int print_event(const struct state *state, const char *type)
{
    struct json_output output;
    struct json_writer *writer = output_begin(&output, false);
    json_open_object(writer, NULL);
    json_put_text(writer, "type", type);
    json_put_text(writer, "id", state->id);
    if (text_equal(type, "stats")) {
        json_open_object(writer, "data");
        cgroup_write_stats(writer, &state->cgroups);
        json_close_object(writer);
    }
    json_close_object(writer);
    return output_end(&output);
}

int command_events(const struct globals *globals, strings args)
{
    const char *interval_text = "5s";
    bool once = false;
    const struct cli_option options[] = {
        {"interval", .text = &interval_text}, {"stats", .flag = &once}, {0}};
    struct state state;
    uint64_t interval;
    if (parse_container(globals, args, options, &state) < 0 ||
        parse_duration(interval_text, &interval) < 0)
        return -1;
    if (!interval || interval > INT_MAX)
        return fail("--interval %s is out of range", interval_text);
    AUTO_CLOSE int init = known_process_open(state.init);
    if (init < 0)
        return fail("container not running");
    if (once)
        return print_event(&state, "stats");

    uint64_t seen = cgroup_oom_kills(&state.cgroups);
    for (bool ended = false; !ended;) {
        struct arena_mark mark = arena_mark();
        ended = process_ended(init, (int)interval);
        for (uint64_t kills = cgroup_oom_kills(&state.cgroups); seen < kills; seen++)
            if (print_event(&state, "oom") < 0)
                return -1;
        if (!ended && print_event(&state, "stats") < 0)
            return -1;
        arena_release(mark);
    }
    return 0;
}
