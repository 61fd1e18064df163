#include "lib/kernel/listeners.h"

#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "lib/kernel/namespaces.h"

int socket_in_network(int network, int family, int type, int protocol)
{
    AUTO_CLOSE int own = namespace_open(0, NS_NETWORK);
    if (own < 0 || setns(network, CLONE_NEWNET) < 0)
        return fail_errno("enter a network namespace");
    int fd = socket(family, type | SOCK_CLOEXEC, protocol);
    int cause = errno;
    if (setns(own, CLONE_NEWNET) < 0)
        _exit(1); /* whatever this process did next would be done in the wrong network */
    errno = cause;
    return fd < 0 ? fail_errno("make a socket") : fd;
}

int listeners_open(int network)
{
    return socket_in_network(network, AF_NETLINK, SOCK_DGRAM, NETLINK_SOCK_DIAG);
}

static struct listener read_listener(struct nlmsghdr *header)
{
    struct inet_diag_msg *socket = NLMSG_DATA(header);
    struct listener listener = {{.s6_addr = {[10] = 0xff, 0xff}}, ntohs(socket->id.idiag_sport), 0};
    if (socket->idiag_family == AF_INET)
        listener.address.s6_addr32[3] = socket->id.idiag_src[0];
    else
        memcpy(&listener.address, socket->id.idiag_src, sizeof listener.address);
    int left = (int)NLMSG_PAYLOAD(header, sizeof *socket);
    for (struct rtattr *at = (struct rtattr *)(socket + 1); RTA_OK(at, left);
         at = RTA_NEXT(at, left))
        if (at->rta_type == INET_DIAG_CGROUP_ID && RTA_PAYLOAD(at) == sizeof listener.cgroup_id)
            memcpy(&listener.cgroup_id, RTA_DATA(at), sizeof listener.cgroup_id);
    return listener;
}

/* Sets errno only. */
static int find_in_family(int diagnostics, uint8_t family, listener_list *out)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 wanted;
    } request = {
        {sizeof request, SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP},
        {family, IPPROTO_TCP, .idiag_states = 1 << TCP_LISTEN},
    };
    struct nlmsghdr reply[(32 << 10) / sizeof(struct nlmsghdr)]; /* the most that a dump sends */
    if (send(diagnostics, &request, sizeof request, 0) < 0)
        return -1;
    for (ssize_t size; (size = recv(diagnostics, reply, sizeof reply, MSG_DONTWAIT)) > 0;)
        for (struct nlmsghdr *at = reply; NLMSG_OK(at, size); at = NLMSG_NEXT(at, size)) {
            if (at->nlmsg_type == NLMSG_DONE || at->nlmsg_type == NLMSG_ERROR) {
                errno = -*(int *)NLMSG_DATA(at);
                return errno ? -1 : 0;
            }
            *LIST_ADD(out) = read_listener(at);
        }
    return -1;
}

int listeners_find(int diagnostics, listener_list *out)
{
    if (find_in_family(diagnostics, AF_INET, out) < 0 ||
        find_in_family(diagnostics, AF_INET6, out) < 0)
        return fail_errno("ask the kernel (module tcp_diag) which ports the sandbox listens on");
    return 0;
}
