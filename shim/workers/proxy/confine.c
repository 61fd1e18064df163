#include "workers/proxy/confine.h"

#include <linux/nsfs.h>
#include <nss.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/fd.h"
#include "lib/kernel/creds.h"
#include "workers/proxy/meter.h"
#include "workers/proxy/server.h"

enum {
    MAX_DATA_BYTES = 768 << 20,
    MAX_DESCRIPTORS = 4 * SERVER_MAX_CLIENTS,
    MAX_THREADS = 2 * SERVER_MAX_CLIENTS, /* with room for those that are ending */
};

static const char *const process_names[] = {
    [ROLE_EGRESS] = "agentsbx-proxy",
    [ROLE_INBOUND] = "agentsbx-ports",
    [ROLE_RESOLVER] = "agentsbx-names",
};

/* Without root, the right to enter the sealed network and to mount comes from its owner. */
static int join_owner(int network)
{
    AUTO_CLOSE int owner = ioctl(network, NS_GET_USERNS);
    if (owner < 0 || (setns(owner, CLONE_NEWUSER) < 0 && errno != EINVAL /* already in it */))
        return fail_errno("enter the sandbox's user namespace");
    return 0;
}

static int write_if_given(const char *path, const char *text)
{
    return text ? replace_file(AT_FDCWD, path, text, strlen(text), 0444) : 0;
}

/* pivot_root moves every process of the mount namespace whose root was the old one. */
static int enter_empty_root(const struct egress_setup *setup)
{
    const unsigned long inert = MS_NOSUID | MS_NODEV | MS_NOEXEC;
    umask(0);
    /* Any folder would do as the mount point. */
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("tmpfs", "/dev", "tmpfs", inert, "mode=755") < 0 || chdir("/dev") < 0 ||
        mkdir("etc", 0755) < 0)
        return fail_errno("make an empty root");
    if (write_if_given("etc/resolv.conf", setup->resolv_conf) < 0 ||
        write_if_given("etc/hosts", setup->hosts) < 0)
        return -1;
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
        mount(NULL, "/", NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | inert, NULL) < 0)
        return fail_errno("enter an empty root");
    return 0;
}

static int listen_in_sandbox(const struct egress_setup *setup)
{
    struct sockaddr_in address = egress_address(setup->id);
    if (setns(setup->sealed_network, CLONE_NEWNET) < 0)
        return fail_errno("enter the sandbox's network");
    return server_listen(&address);
}

static int run_helper(const struct egress_setup *setup, int proxy)
{
    AUTO_CLOSE int listener = -1;
    if (setup->role == ROLE_EGRESS && (listener = listen_in_sandbox(setup)) < 0)
        return -1;
    if (channel_await(proxy, PROXY_UNPRIVILEGED) < 0 || enter_empty_root(setup) < 0)
        return -1;
    return channel_send(proxy, PROXY_LISTENER, NULL, 0, &listener, listener >= 0);
}

/* Only the name that was checked is looked up: no search domains, nscd or other modules. */
static int set_up_resolver(const struct egress_setup *setup)
{
    if (setenv("LOCALDOMAIN", ".", true) < 0 || setenv("RESOLV_MULTI", "on", true) < 0 ||
        __nss_configure_lookup("hosts", setup->resolv_conf ? "files dns" : "files") < 0)
        return fail_errno("set up the resolver");
    return 0;
}

static int drop_privileges(bool is_root)
{
    if (confine_set_limit(RLIMIT_CORE, 0) < 0 ||
        confine_set_limit(RLIMIT_DATA, MAX_DATA_BYTES) < 0 ||
        confine_set_limit(RLIMIT_NOFILE, MAX_DESCRIPTORS) < 0)
        return -1;
    return is_root ? confine_become_stranger(MAX_THREADS) : creds_become(geteuid(), getegid());
}

/*
 * A short-lived child does the two steps that the proxy cannot. Without root there is no way back
 * from the sealed network; and changing the root needs the privileges whose dropping needs /proc.
 */
static int drop_all_with_helper(const struct egress_setup *setup, bool is_root, int *listener)
{
    int ends[2];
    if (channel_pair(ends) < 0)
        return -1;
    AUTO_CLOSE int channel = ends[0];
    pid_t helper = fork();
    if (helper == 0) {
        close_fd(&channel);
        if (run_helper(setup, ends[1]) < 0)
            channel_send_failure(ends[1]);
        _exit(0);
    }
    close_fd(&ends[1]);
    if (helper < 0)
        return fail_errno("fork");
    struct message message;
    int result = drop_privileges(is_root);
    if (result == 0) {
        channel_say(channel, PROXY_UNPRIVILEGED); /* if the helper failed, its answer says why */
        shutdown(channel, SHUT_WR);
        result = channel_expect(channel, PROXY_LISTENER, &message);
        *listener = message.fds[0];
    }
    close_fd(&channel);
    waitpid(helper, NULL, 0);
    return result;
}

int proxy_confine(const struct egress_setup *setup, int channel, int *listener)
{
    int network = setup->role == ROLE_INBOUND ? setup->sealed_network : setup->outer_network;
    bool is_root = geteuid() == 0;
    int inherited[] = {channel, setup->sealed_network, setup->outer_network, setup->resolver,
                       setup->cpu_counter};
    struct filter filter;
    if (confine_compile(proxy_calls(setup->role), &filter) < 0 ||
        confine_leave_parent(process_names[setup->role], inherited, COUNT_OF(inherited)) < 0 ||
        (!is_root && join_owner(setup->sealed_network) < 0))
        return -1;
    if (network >= 0 && setns(network, CLONE_NEWNET) < 0)
        return fail_errno("enter the network to dial from");
    if (unshare(CLONE_NEWNS) < 0 || chdir("/") < 0)
        return fail_errno("make a mount namespace");
    if (drop_all_with_helper(setup, is_root, listener) < 0)
        return -1;
    int keep[] = {channel, *listener, setup->resolver, setup->cpu_counter};
    if (close_others(3, keep, COUNT_OF(keep)) < 0 || set_up_resolver(setup) < 0)
        return -1;
    return confine_load(&filter);
}
