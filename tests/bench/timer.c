/*
 * Times commands with little cost of its own. It reads a request a line, in tab-separated words:
 *
 *     lifecycle BUNDLE ID RUNTIME...   answers: nanoseconds of create, start, wait and delete
 *     command STDIN ARG...             answers: nanoseconds, bytes of stdout, peak KiB of memory
 *
 * If anything fails, it prints that command's stderr and exits.
 */
#include <err.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_WORDS = 64,
    LIFECYCLE_STEPS = 4,
};

/* Output goes to pipes, as under an engine. */
struct streams {
    int in, out[2], err[2];
};

static long long now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static struct streams open_streams(const char *input)
{
    struct streams streams = {.in = open(input, O_RDONLY | O_CLOEXEC)};
    if (streams.in < 0 || pipe2(streams.out, O_CLOEXEC) < 0 || pipe2(streams.err, O_CLOEXEC) < 0)
        err(1, "open the streams");
    return streams;
}

static void close_streams(const struct streams *streams)
{
    close(streams->in);
    for (int end = 0; end < 2; end++) {
        close(streams->out[end]);
        close(streams->err[end]);
    }
}

static pid_t spawn(char **argv, const struct streams *streams)
{
    pid_t pid;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, streams->in, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, streams->out[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, streams->err[1], STDERR_FILENO);
    int error = posix_spawn(&pid, argv[0], &actions, NULL, argv, environ);
    if (error)
        errx(1, "%s: %s", argv[0], strerror(error));
    posix_spawn_file_actions_destroy(&actions);
    return pid;
}

/* Returns its peak memory. */
static long await_success(pid_t pid, const char *what, const struct streams *streams)
{
    int status;
    struct rusage used;
    if (wait4(pid, &status, 0, &used) < 0)
        err(1, "wait for %s", what);
    if (!status)
        return used.ru_maxrss;
    char said[4096] = "";
    fcntl(streams->err[0], F_SETFL, O_NONBLOCK);
    (void)!read(streams->err[0], said, sizeof said - 1);
    errx(1, "%s ended with wait status %#x: %s", what, status, said);
}

static void call(char **runtime, char **args, const struct streams *streams)
{
    char *argv[2 * MAX_WORDS] = {0};
    char **next = argv;
    for (char **word = runtime; *word; word++)
        *next++ = *word;
    for (char **word = args; *word; word++)
        *next++ = *word;
    await_success(spawn(argv, streams), args[0], streams);
}

static pid_t read_pid(const char *path)
{
    char digits[16] = "";
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0 || read(file, digits, sizeof digits - 1) <= 0)
        err(1, "%s", path);
    close(file);
    return (pid_t)strtol(digits, NULL, 10);
}

static void time_lifecycle(char *bundle, char *id, char **runtime)
{
    char pid_file[256];
    long long at[LIFECYCLE_STEPS + 1];
    struct streams streams = open_streams("/dev/null");
    snprintf(pid_file, sizeof pid_file, "/run/%s.pid", id);

    at[0] = now_ns();
    call(runtime, (char *[]){"create", "--bundle", bundle, "--pid-file", pid_file, id, NULL},
         &streams);
    at[1] = now_ns();
    call(runtime, (char *[]){"start", id, NULL}, &streams);
    at[2] = now_ns();
    await_success(read_pid(pid_file), "the container", &streams);
    at[3] = now_ns();
    call(runtime, (char *[]){"delete", id, NULL}, &streams);
    at[4] = now_ns();

    unlink(pid_file);
    close_streams(&streams);
    for (int step = 0; step < LIFECYCLE_STEPS; step++)
        printf("%lld ", at[step + 1] - at[step]);
}

static void time_command(const char *input, char **argv)
{
    static char chunk[1 << 20];
    long long bytes = 0;
    struct streams streams = open_streams(input);

    long long began = now_ns();
    pid_t pid = spawn(argv, &streams);
    close(streams.out[1]);
    streams.out[1] = -1;
    for (ssize_t size; (size = read(streams.out[0], chunk, sizeof chunk)) > 0;)
        bytes += size;
    long peak = await_success(pid, argv[0], &streams);
    printf("%lld %lld %ld", now_ns() - began, bytes, peak);
    close_streams(&streams);
}

int main(void)
{
    char line[8192];
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        err(1, "become a subreaper");
    while (fgets(line, sizeof line, stdin)) {
        char *words[MAX_WORDS + 1] = {0};
        int count = 0;
        for (char *word = strtok(line, "\t\n"); word && count < MAX_WORDS;
             word = strtok(NULL, "\t\n"))
            words[count++] = word;
        if (count > 3 && strcmp(words[0], "lifecycle") == 0)
            time_lifecycle(words[1], words[2], words + 3);
        else if (count > 2 && strcmp(words[0], "command") == 0)
            time_command(words[1], words + 2);
        else
            errx(1, "a malformed request");
        putchar('\n');
        fflush(stdout);
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
    }
    return 0;
}
