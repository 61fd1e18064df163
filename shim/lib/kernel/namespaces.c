#include "lib/kernel/namespaces.h"

#include <inttypes.h>
#include <linux/magic.h>
#include <net/if.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/fd.h"
#include "lib/kernel/creds.h"
#include "lib/spec/id_maps.h"

int namespaces_wanted(const struct spec *spec)
{
    int flags = 0;
    for (size_t kind = 0; kind < NS_COUNT; kind++)
        flags |= spec->namespaces[kind].wanted ? namespace_types[kind].flag : 0;
    return flags;
}

int namespaces_to_make(const struct spec *spec)
{
    int flags = namespaces_wanted(spec);
    for (size_t kind = 0; kind < NS_COUNT; kind++)
        flags &= spec->namespaces[kind].path ? ~namespace_types[kind].flag : ~0;
    return flags;
}

static int open_path(const char *path, enum namespace_kind kind)
{
    /* Checked before it is opened for reading, which could hang on a FIFO or act on a device. */
    struct statfs filesystem;
    AUTO_CLOSE int found = open(path, O_PATH | O_CLOEXEC);
    if (found >= 0 && fstatfs(found, &filesystem) == 0 && filesystem.f_type != NSFS_MAGIC)
        return fail("%s is not a namespace", path);
    int fd = found < 0 ? -1 : reopen_fd(found, O_RDONLY);
    return fd < 0 ? fail_errno("open the %s namespace %s", namespace_types[kind].name, path) : fd;
}

static int join(int fd, const char *path, enum namespace_kind kind)
{
    if (setns(fd, namespace_types[kind].flag) < 0)
        return fail_errno("join the %s namespace %s", namespace_types[kind].name, path);
    return 0;
}

int namespace_join_path(const char *path, enum namespace_kind kind)
{
    AUTO_CLOSE int fd = open_path(path, kind);
    return fd < 0 ? -1 : join(fd, path, kind);
}

int namespaces_join(const struct spec *spec)
{
    /* All are opened first, as joining a mount namespace changes what a path means. */
    int fds[NS_COUNT];
    int result = 0;
    for (enum namespace_kind kind = 0; kind < NS_COUNT; kind++) {
        const char *path = spec->namespaces[kind].path;
        fds[kind] = path && result == 0 ? open_path(path, kind) : -1;
        result = path && fds[kind] < 0 ? -1 : result;
    }
    for (enum namespace_kind kind = 0; kind < NS_COUNT; kind++) {
        if (result == 0 && fds[kind] >= 0)
            result = join(fds[kind], spec->namespaces[kind].path, kind);
        close_fd(&fds[kind]);
    }
    return result;
}

int namespace_open(pid_t pid, enum namespace_kind kind)
{
    const char *owner = pid ? arena_format("%d", pid) : "thread-self";
    int fd = open(arena_format("/proc/%s/ns/%s", owner, namespace_types[kind].proc_name),
                  O_RDONLY | O_CLOEXEC);
    return fd < 0 ? fail_errno("open the %s namespace", namespace_types[kind].name) : fd;
}

int namespace_new_network(bool with_loopback)
{
    AUTO_CLOSE int own = namespace_open(0, NS_NETWORK);
    if (own < 0 || unshare(CLONE_NEWNET) < 0)
        return fail_errno("make a network namespace");
    AUTO_CLOSE int made =
        with_loopback && namespace_raise_loopback() < 0 ? -1 : namespace_open(0, NS_NETWORK);
    return setns(own, CLONE_NEWNET) < 0 ? fail_errno("leave the new network namespace")
                                        : take_fd(&made);
}

static const char *format_map(id_mappings mappings)
{
    strings lines = {0};
    EACH(range, mappings)
        strings_add(&lines, arena_format("%u %u %u", range->inside, range->outside, range->size));
    return strings_join(lines, "\n");
}

int namespace_write_maps(pid_t pid, const struct id_maps *maps)
{
    /* Without root, the kernel takes a group map only once setgroups is given up. */
    if (geteuid() != 0 &&
        write_setting(AT_FDCWD, arena_format("/proc/%d/setgroups", pid), "deny") < 0)
        return -1;
    if (write_setting(AT_FDCWD, arena_format("/proc/%d/uid_map", pid), format_map(maps->uids)) < 0)
        return -1;
    return write_setting(AT_FDCWD, arena_format("/proc/%d/gid_map", pid), format_map(maps->gids));
}

static int exit_at_once(void *unused)
{
    (void)unused;
    return 0;
}

/* A process that has exited keeps its user namespace until it is reaped, so this one only exits.
 * It shares all that it can with its parent, which spares copying any of it. */
static int make_for_maps(const struct id_maps *maps, uid_t owner)
{
    _Alignas(64) char stack[4096];
    creds_charge_to(owner);
    pid_t holder = clone(exit_at_once, stack + sizeof stack,
                         CLONE_NEWUSER | CLONE_VM | CLONE_VFORK | CLONE_FILES, NULL);
    creds_stop_charging();
    if (holder < 0)
        return fail_errno("make a user namespace");
    int fd = namespace_write_maps(holder, maps) < 0 ? -1 : namespace_open(holder, NS_USER);
    waitpid(holder, NULL, __WALL);
    return fd;
}

int namespace_for_maps(const struct id_maps *maps, uid_t owner)
{
    struct made {
        const char *key;
        int fd;
    };
    static LIST(struct made) made;
    if (!maps->uids.count || !maps->gids.count)
        return fail("an id-mapped mount needs uidMappings and gidMappings");
    const char *key =
        arena_format("%u;%s;%s", owner, format_map(maps->uids), format_map(maps->gids));
    EACH(earlier, made)
        if (text_equal(earlier->key, key))
            return earlier->fd;
    int fd = make_for_maps(maps, owner);
    if (fd >= 0)
        *LIST_ADD(&made) = (struct made){key, fd};
    return fd;
}

int namespace_for_own_uids(const struct own_uids *own, struct id_maps shown)
{
    id_mappings same = id_maps_swap(0, 0, 1);
    struct id_maps maps = {id_maps_chain(shown.uids, own->map), shown.gids};
    maps.uids = maps.uids.count ? maps.uids : same;
    maps.gids = maps.gids.count ? maps.gids : same;
    return namespace_for_maps(&maps, own->owner);
}

bool namespace_is_not_offered(void)
{
    /* ENOSPC is the answer where user.max_user_namespaces is 0. */
    return errno == EINVAL || errno == EPERM || errno == EACCES || errno == ENOSPC ||
           errno == EOPNOTSUPP;
}

void namespace_ration_allowances(int proc)
{
    enum {
        SHARES = 4
    };
    static const struct pair limits[] = {
        {"sys/fs/inotify/max_user_instances", "sys/user/max_inotify_instances"},
        {"sys/fs/inotify/max_user_watches", "sys/user/max_inotify_watches"},
    };
    static const int resources[] = {RLIMIT_SIGPENDING, RLIMIT_MSGQUEUE};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        const char *whole = read_file_text(proc, limits[i].key, 32);
        if (whole)
            (void)proc_write(proc, limits[i].value,
                             arena_format("%lu", strtoul(whole, NULL, 10) / SHARES));
    }
    struct rlimit whole;
    for (size_t i = 0; i < COUNT_OF(resources); i++)
        if (getrlimit(resources[i], &whole) == 0)
            setrlimit(resources[i],
                      &(struct rlimit){whole.rlim_cur / SHARES, whole.rlim_cur / SHARES});
}

int namespace_raise_loopback(void)
{
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return fd < 0 || ioctl(fd, SIOCSIFFLAGS, &request) < 0 ? fail_errno("raise the loopback") : 0;
}

int namespace_set_names(const struct spec *spec)
{
    if (spec->hostname && sethostname(spec->hostname, strlen(spec->hostname)) < 0)
        return fail_errno("set the hostname %s", spec->hostname);
    if (spec->domainname && setdomainname(spec->domainname, strlen(spec->domainname)) < 0)
        return fail_errno("set the domain name %s", spec->domainname);
    return 0;
}

int namespace_set_clocks(const struct spec *spec)
{
    const char *offsets =
        arena_format("monotonic %" PRId64 " %u\nboottime %" PRId64 " %u\n",
                     spec->monotonic_offset.seconds, spec->monotonic_offset.nanoseconds,
                     spec->boottime_offset.seconds, spec->boottime_offset.nanoseconds);
    if (write_setting(AT_FDCWD, "/proc/self/timens_offsets", offsets) < 0)
        return -1;
    /* A new time namespace is for children only, until it is joined. */
    return namespace_join_path("/proc/self/ns/time_for_children", NS_TIME);
}

/* The namespace that confines a sysctl, or NS_COUNT if it would change the whole machine. */
static enum namespace_kind owner_of(const char *path)
{
    if (text_after(path, "net/"))
        return NS_NETWORK;
    if (text_after(path, "fs/mqueue/") || text_after(path, "kernel/msg") ||
        text_after(path, "kernel/shm") || text_after(path, "kernel/sem"))
        return NS_IPC;
    if (text_after(path, "user/"))
        return NS_USER;
    return TEXT_IS_ONE_OF(path, "kernel/hostname", "kernel/domainname") ? NS_UTS : NS_COUNT;
}

int namespace_set_sysctls(const struct spec *spec, int proc)
{
    EACH(sysctl, spec->sysctls) {
        char *path = arena_text(sysctl->key);
        for (char *dot = path; (dot = strchr(dot, '.'));)
            *dot = '/';
        enum namespace_kind kind = owner_of(path);
        if (kind == NS_COUNT || !spec->namespaces[kind].wanted)
            return fail("the sysctl %s would change the host", sysctl->key);
        if (proc_write(proc, arena_format("sys/%s", path), sysctl->value) < 0)
            return -1;
    }
    return 0;
}

int proc_open(void)
{
    struct statfs filesystem;
    AUTO_CLOSE int proc = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (proc < 0 || fstatfs(proc, &filesystem) < 0)
        return fail_errno("open /proc");
    return filesystem.f_type == PROC_SUPER_MAGIC ? take_fd(&proc) : fail("/proc is not procfs");
}

int proc_write(int proc, const char *path, const char *value)
{
    AUTO_CLOSE int fd = open_resolved(proc, path, O_WRONLY, 0,
                                      RESOLVE_BENEATH | RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS);
    size_t size = strlen(value);
    if (fd < 0 || write(fd, value, size) != (ssize_t)size)
        return fail_errno("write \"%s\" to /proc/%s", value, path);
    return 0;
}
