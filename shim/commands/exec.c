/* exec. The sandbox's monitor hardens the process, under the policy that it was created with. */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/process.h"
#include "commands/attach.h"
#include "commands/common.h"
#include "commands/failure.h"
#include "launch/self.h"

struct exec_flags {
    const char *process_file, *console_socket, *pid_file, *preserve_fds, *cwd, *user;
    strings env, groups, command;
    bool detach, tty, no_new_privileges;
};

static int put_user(struct json_writer *writer, const struct exec_flags *flags)
{
    strings ids = strings_split(flags->user ? flags->user : "", ":");
    static const char *const keys[] = {"uid", "gid"};
    unsigned id = 0;
    int result = ids.count > COUNT_OF(keys) ? fail("--user takes UID or UID:GID") : 0;
    json_open_object(writer, "user");
    for (size_t i = 0; result == 0 && i < ids.count; i++) {
        result = parse_number_option("--user", ids.items[i], &id);
        json_put_number(writer, keys[i], id);
    }
    json_open_array(writer, "additionalGids");
    for (size_t i = 0; result == 0 && i < flags->groups.count; i++) {
        result = parse_number_option("--additional-gids", flags->groups.items[i], &id);
        json_put_number(writer, NULL, id);
    }
    json_close_array(writer);
    json_close_object(writer);
    return result;
}

/* What differs from the main process. */
static int process_from_flags(const struct exec_flags *flags, struct buffer *out)
{
    struct json_writer writer;
    json_begin(&writer, out, false);
    json_open_object(&writer, NULL);
    json_put_strings(&writer, "args", flags->command);
    json_put_strings(&writer, "env", flags->env);
    json_put_text(&writer, "cwd", flags->cwd);
    json_put_bool(&writer, "terminal", flags->tty);
    if (flags->no_new_privileges)
        json_put_bool(&writer, "noNewPrivileges", true);
    int result = put_user(&writer, flags);
    json_close_object(&writer);
    json_end(&writer);
    return result;
}

static int process_file(struct exec_flags *flags)
{
    AUTO_BUFFER struct buffer text = {0};
    struct process process = {0};
    if (!flags->process_file && !flags->command.count)
        return fail("exec needs a command or --process");
    if (!flags->process_file)
        return process_from_flags(flags, &text) < 0 ? -1 : file_in_memory(text.data, text.size);
    if (read_file(AT_FDCWD, flags->process_file, JSON_MAX_BYTES, &text) < 0 ||
        process_parse(text.data, text.size, &process) < 0)
        return -1;
    flags->tty = process.terminal;
    return file_in_memory(text.data, text.size);
}

static int start_exec(const struct state *state, struct exec_flags *flags, struct exec_handle *out)
{
    unsigned preserved = 0;
    if (parse_number_option("--preserve-fds", flags->preserve_fds, &preserved) < 0)
        return -1;
    AUTO_CLOSE int file = process_file(flags);
    struct exec_order order = {file, !flags->process_file, .attached = !flags->detach};
    if (file >= 0 && flags->tty && flags->detach && !flags->console_socket)
        return fail("a detached process with a terminal needs --console-socket");
    if (file < 0 ||
        attach_streams(flags->tty, flags->console_socket, preserved, &order.streams) < 0)
        return -1;
    return sandbox_exec(state, &order, out);
}

int command_exec(const struct globals *globals, strings args)
{
    struct exec_flags flags = {0};
    const struct cli_option options[] = {
        {"process", 'p', .text = &flags.process_file},
        {"console-socket", .text = &flags.console_socket},
        {"pid-file", .text = &flags.pid_file},
        {"preserve-fds", .text = &flags.preserve_fds},
        {"cwd", .text = &flags.cwd},
        {"user", 'u', .text = &flags.user},
        {"env", 'e', .list = &flags.env},
        {"additional-gids", 'g', .list = &flags.groups},
        {"detach", 'd', .flag = &flags.detach},
        {"tty", 't', .flag = &flags.tty},
        {"no-new-privs", .flag = &flags.no_new_privileges},
        {0},
    };
    strings operands;
    struct state state;
    if (options_parse(args, options, OPTIONS_FIRST, &operands) < 0)
        return -1;
    if (!operands.count)
        return fail("exec takes a container id");
    flags.command = strings_from(operands.items + 1 + text_equal(operands.items[1], "--"));

    if (state_load(globals->root, operands.items[0], &state) < 0 ||
        self_protect(state.never_root, globals->argv) < 0)
        return -1;
    AUTO_CLOSE int signals = signals_capture();
    struct exec_handle exec;
    struct outcome outcome = {0};
    if (signals < 0 || start_exec(&state, &flags, &exec) < 0)
        return report_failure(error_exit_code(1));
    if (write_pid_file(flags.pid_file, flags.detach ? exec.parent : getpid()) < 0) {
        kill(exec.parent, SIGKILL);
        return -1;
    }
    if (flags.detach)
        return 0;
    if (sandbox_wait(exec.link, (struct loop){0}, true, &outcome) < 0)
        return -1;
    waitpid(exec.parent, NULL, 0);
    return outcome.exit_code;
}
