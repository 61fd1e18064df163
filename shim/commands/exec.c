/* exec. The supervisor hardens and starts the process; this command stands in for it. */
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/process.h"
#include "commands/common.h"
#include "commands/failure.h"
#include "launch/attach.h"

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

/* Returns a link to the process's supervisor once it has started. */
static int request_exec(const struct state *state, struct exec_flags *flags)
{
    unsigned preserved = 0;
    struct outer_streams streams;
    if (parse_number_option("--preserve-fds", flags->preserve_fds, &preserved) < 0)
        return -1;
    AUTO_CLOSE int file = process_file(flags);
    if (file >= 0 && flags->tty && flags->detach && !flags->console_socket)
        return fail("a detached process with a terminal needs --console-socket");
    if (file < 0 || attach_streams(flags->tty, flags->console_socket, preserved, &streams) < 0)
        return -1;

    int fds[MESSAGE_MAX_FDS] = {file};
    memcpy(fds + 1, streams.fds, sizeof streams.fds);
    struct exec_request request = {(uint32_t)streams.count, streams.engine_terminal,
                                   !flags->process_file};
    int link = control_open(state->dir, CONTROL_EXEC, &request, sizeof request, fds,
                            streams.count + 1, NULL);
    for (size_t i = 0; i < streams.count; i++)
        close_fd(&streams.fds[i]);
    return link;
}

/* The engine waits for this pid and signals it, and reads the command's output to its end. */
static _Noreturn void stand_in(int channel)
{
    struct message started;
    struct outcome outcome;
    bool told = setsid() >= 0 && close_others(0, &channel, 1) == 0 &&
                channel_expect(channel, CONTROL_OK, &started) == 0 &&
                attach_wait(started.fds[0], &outcome) == 0;
    _exit(told ? outcome.exit_code : 128 + SIGKILL);
}

/* The supervisor hears of it before the exec starts, since the exec can end the sandbox at once.
 * That only orders the two exits, so a sandbox that has just ended is no failure here. */
static pid_t fork_stand_in(const struct state *state, int *channel)
{
    int ends[2];
    if (channel_pair(ends) < 0)
        return -1;
    AUTO_CLOSE int theirs = ends[1];
    *channel = ends[0];
    pid_t pid = fork();
    if (pid == 0)
        stand_in(theirs);
    if (pid < 0)
        return fail_errno("fork");
    AUTO_CLOSE int pidfd = process_open(pid);
    if (pidfd >= 0)
        (void)control_ask(state->dir, CONTROL_STAND_IN, NULL, 0, &pidfd, 1, NULL);
    return pid;
}

static int report_refusal(void)
{
    return report_failure(error_exit_code(1));
}

static int exec_detached(const struct state *state, struct exec_flags *flags)
{
    AUTO_CLOSE int channel = -1;
    pid_t pid = fork_stand_in(state, &channel);
    if (pid < 0)
        return -1;
    AUTO_CLOSE int link = request_exec(state, flags);
    if (link >= 0 && channel_send(channel, CONTROL_OK, NULL, 0, &link, 1) == 0 &&
        write_pid_file(flags->pid_file, pid) == 0)
        return 0;
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return report_refusal();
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

    AUTO_CLOSE int signals = signals_capture();
    if (signals < 0 || state_load(globals->root, operands.items[0], &state) < 0)
        return -1;
    if (flags.detach)
        return exec_detached(&state, &flags);
    AUTO_CLOSE int link = request_exec(&state, &flags);
    if (link < 0)
        return report_refusal();
    struct outcome outcome = {0};
    if (write_pid_file(flags.pid_file, getpid()) < 0 || attach_wait(link, &outcome) < 0)
        return -1;
    return outcome.exit_code;
}
