/* The system calls that each kind of proxy may make. */
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>

#include "workers/proxy/confine.h"

/* TCP and UDP only. Under `sandbox`, AF_UNIX would reach the host's abstract sockets. */
#define SOCKET(family, type)                                                                \
    {                                                                                       \
        "socket",                                                                           \
        {                                                                                   \
            {0, UINT32_MAX, family}, {1, (uint32_t) ~(SOCK_CLOEXEC | SOCK_NONBLOCK), type}, \
                {2, UINT32_MAX, 0},                                                         \
        }                                                                                   \
    }

static const struct call_list common = {
    "accept4 connect recvfrom sendto setsockopt "                /* sockets */
    "fstat getsockname lseek newfstatat openat sendmmsg writev " /* the resolver */
    "rseq rt_sigaction set_robust_list",                         /* threads */
    (const struct call_condition[]){
        SOCKET(AF_INET, SOCK_STREAM),
        SOCKET(AF_INET6, SOCK_STREAM),
        {"ioctl", {{1, UINT32_MAX, FIONREAD}}},
        /* A thread ends with the proxy, and the kernel gives it no new user namespace. */
        {"clone", {{0, CLONE_THREAD, CLONE_THREAD}}},
        {0},
    },
    NULL,
};

static const struct call_list inbound = {"bind getpeername", NULL, &common};

static const struct call_list resolver = {
    "",
    (const struct call_condition[]){SOCKET(AF_INET, SOCK_DGRAM), SOCKET(AF_INET6, SOCK_DGRAM), {0}},
    &common,
};

/* Such a pair cannot be connected to anything else. */
static const struct call_list egress = {
    "",
    (const struct call_condition[]){{"socketpair", {{1, (uint32_t)~SOCK_CLOEXEC, SOCK_SEQPACKET}}},
                                    {0}},
    &resolver,
};

const struct call_list *proxy_calls(enum proxy_role role)
{
    return role == ROLE_EGRESS ? &egress : role == ROLE_INBOUND ? &inbound : &resolver;
}
