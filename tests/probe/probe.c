/*
 * Reports what a workload is and can do. Linked statically into the busybox test image.
 * Usage: probe COMMAND [ARG...] [, COMMAND [ARG...]]...
 * Each command prints one line: "ok", the name of an errno, or what `facts` and `flags` found.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static void report(long result)
{
    puts(result < 0 ? strerrorname_np(errno) : "ok");
}

/* Numeric fields of /proc/self/status, each as an array of strings. */
static void print_status(void)
{
    static const char *const wanted[] = {"Uid",    "Gid",    "Groups", "CapInh",     "CapPrm",
                                         "CapEff", "CapBnd", "CapAmb", "NoNewPrivs", "Seccomp"};
    FILE *status = fopen("/proc/self/status", "re");
    char line[4096];
    while (status && fgets(line, sizeof(line), status)) {
        const char *key = strtok(line, ":");
        for (size_t i = 0; i < COUNT(wanted); i++) {
            if (strcmp(key, wanted[i]) != 0)
                continue;
            printf("\"%s\":[", key);
            const char *word;
            for (int n = 0; (word = strtok(NULL, " \t\n")); n++)
                printf("%s\"%s\"", n ? "," : "", word);
            printf("],");
        }
    }
    if (status)
        fclose(status);
}

static void print_namespaces(void)
{
    static const char *const kinds[] = {"cgroup", "ipc", "mnt", "net", "pid", "user", "uts"};
    printf("\"namespaces\":{");
    for (size_t i = 0; i < COUNT(kinds); i++) {
        char path[64];
        char target[64];
        snprintf(path, sizeof(path), "/proc/self/ns/%s", kinds[i]);
        ssize_t length = readlink(path, target, sizeof(target));
        printf("%s\"%s\":\"%.*s\"", i ? "," : "", kinds[i], length < 0 ? 0 : (int)length, target);
    }
    printf("},");
}

static void print_interfaces(void)
{
    struct if_nameindex *all = if_nameindex();
    printf("\"interfaces\":[");
    for (size_t i = 0; all && all[i].if_name; i++)
        printf("%s\"%s\"", i ? "," : "", all[i].if_name);
    printf("],");
    if (all)
        if_freenameindex(all);
}

static void do_facts(char **args)
{
    (void)args;
    printf("{\"fds\":[");
    for (int fd = 0, found = 0; fd < 1024; fd++)
        if (fcntl(fd, F_GETFD) >= 0)
            printf("%s%d", found++ ? "," : "", fd);
    printf("],");
    print_status();
    print_namespaces();
    print_interfaces();
    printf("\"pid\":%d}\n", getpid());
}

/* An argument is a number, "buf" for a zeroed page, or else a string. */
static unsigned long syscall_argument(char *text)
{
    static char page[4096];
    char *end;
    unsigned long number = strtoul(text, &end, 0);
    if (*text && !*end)
        return number;
    return (unsigned long)(strcmp(text, "buf") == 0 ? page : text);
}

static void do_syscall(char **args)
{
    unsigned long value[7] = {0};
    for (size_t i = 0; i < COUNT(value) && args[i]; i++)
        value[i] = syscall_argument(args[i]);
    pid_t self = getpid();
    long result =
        syscall((long)value[0], value[1], value[2], value[3], value[4], value[5], value[6]);
    if (getpid() != self) /* the call was a clone */
        _exit(0);
    report(result);
}

static void do_read(char **args)
{
    report(open(args[0], O_RDONLY | O_NONBLOCK | O_NOCTTY));
}

/* Opens for writing, creating the file if needed, and writes nothing. */
static void do_write(char **args)
{
    report(open(args[0], O_WRONLY | O_CREAT | O_NONBLOCK | O_NOCTTY, 0644));
}

static void do_flags(char **args)
{
    struct statvfs mount;
    if (statvfs(args[0], &mount) < 0) {
        report(-1);
        return;
    }
    printf("%s%s%s%s\n", mount.f_flag & ST_RDONLY ? "ro" : "rw",
           mount.f_flag & ST_NOSUID ? ",nosuid" : "", mount.f_flag & ST_NODEV ? ",nodev" : "",
           mount.f_flag & ST_NOEXEC ? ",noexec" : "");
}

static void connect_to(const void *address, socklen_t length)
{
    const struct sockaddr *peer = address;
    int fd = socket(peer->sa_family, SOCK_STREAM, 0);
    report(fd < 0 ? fd : connect(fd, peer, length));
    if (fd >= 0)
        close(fd);
}

static void do_tcp(char **args)
{
    struct sockaddr_in peer = {.sin_family = AF_INET,
                               .sin_port = htons((uint16_t)strtoul(args[1], NULL, 10)),
                               .sin_addr.s_addr = inet_addr(args[0])};
    connect_to(&peer, sizeof(peer));
}

static void do_unix(char **args)
{
    struct sockaddr_un peer = {.sun_family = AF_UNIX};
    snprintf(peer.sun_path, sizeof(peer.sun_path), "%s", args[0]);
    connect_to(&peer, sizeof(peer));
}

static const struct command {
    const char *name;
    int required;
    void (*run)(char **args);
} commands[] = {
    {"facts", 0, do_facts}, {"syscall", 1, do_syscall}, {"read", 1, do_read},
    {"write", 1, do_write}, {"tcp", 2, do_tcp},         {"unix", 1, do_unix},
    {"flags", 1, do_flags},
};

/* Each command gets its own process, so that one that succeeds cannot affect the next. */
static void run_apart(const struct command *command, char **args)
{
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        command->run(args);
        exit(0);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0)
        report(-1);
    else if (WIFSIGNALED(status))
        printf("SIG%s\n", sigabbrev_np(WTERMSIG(status)));
    fflush(stdout);
}

static const struct command *find_command(const char *name, int arguments)
{
    for (size_t i = 0; name && i < COUNT(commands); i++)
        if (strcmp(name, commands[i].name) == 0 && arguments >= commands[i].required)
            return &commands[i];
    return NULL;
}

int main(int argc, char **argv)
{
    for (int first = 1, end; first < argc; first = end + 1) {
        for (end = first; end < argc && strcmp(argv[end], ",") != 0; end++)
            continue;
        argv[end] = NULL;
        const struct command *command = find_command(argv[first], end - first - 1);
        if (!command) {
            fputs("probe: unknown command or missing argument\n", stderr);
            return 2;
        }
        run_apart(command, argv + first + 1);
    }
    return 0;
}
