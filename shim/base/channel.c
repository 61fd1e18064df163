#include "base/channel.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fd.h"

union fd_space {
    struct cmsghdr align;
    char bytes[CMSG_SPACE(MESSAGE_MAX_FDS * sizeof(int))];
};

int channel_pair(int ends[2])
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno("make a socket pair");
    return 0;
}

static int named_socket(int dir, const char *name, int type, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path, sizeof address->sun_path, "/proc/self/fd/%d/%s", dir, name);
    return socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
}

int channel_listen(int dir, const char *name)
{
    return socket_listen(dir, name, SOCK_SEQPACKET);
}

int socket_listen(int dir, const char *name, int type)
{
    struct sockaddr_un address;
    AUTO_CLOSE int fd = named_socket(dir, name, type, &address);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return fail_errno("make the %s socket", name);
    return take_fd(&fd);
}

int channel_connect(int dir, const char *name)
{
    struct sockaddr_un address;
    AUTO_CLOSE int fd = named_socket(dir, name, SOCK_SEQPACKET, &address);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0) {
        error_set(errno, "connect to the %s socket", name);
        if (errno == ENOENT || errno == ECONNREFUSED)
            error_set_kind(FAILURE_PEER_GONE);
        return -1;
    }
    return take_fd(&fd);
}

int send_with_fds(int socket, const void *data, size_t size, const int *fds, size_t fd_count)
{
    if (fd_count > MESSAGE_MAX_FDS)
        return fail("cannot pass more than %d descriptors", MESSAGE_MAX_FDS);
    union fd_space space = {0};
    struct iovec part = {(void *)data, size};
    struct msghdr header = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd_count) {
        header.msg_control = &space;
        header.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
        space.align.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        space.align.cmsg_level = SOL_SOCKET;
        space.align.cmsg_type = SCM_RIGHTS;
        memcpy(space.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
    }
    if (sendmsg(socket, &header, MSG_NOSIGNAL) >= 0)
        return 0;
    error_set(errno, "send a message");
    if (errno == EPIPE || errno == ECONNRESET)
        error_set_kind(FAILURE_PEER_GONE);
    return -1;
}

int channel_send(int channel, uint32_t type, const void *body, size_t size, const int *fds,
                 size_t fd_count)
{
    char packet[sizeof type + MESSAGE_MAX_BODY];
    if (size > MESSAGE_MAX_BODY)
        return fail("a message of %zu bytes is too large", size);
    memcpy(packet, &type, sizeof type);
    if (size)
        memcpy(packet + sizeof type, body, size);
    return send_with_fds(channel, packet, sizeof type + size, fds, fd_count);
}

int channel_say(int channel, uint32_t type)
{
    return channel_send(channel, type, NULL, 0, NULL, 0);
}

void channel_send_failure(int channel)
{
    KEEP_FAILURE;
    size_t size = offsetof(struct failure, text) + strlen(kept.text);
    if (channel_send(channel, MESSAGE_FAILED, &kept, size, NULL, 0) < 0)
        shutdown(channel, SHUT_WR); /* so that the peer learns of a failure all the same */
}

/* The sender may be a worker, so nothing in it is taken on trust. */
static int adopt_failure(struct message *message)
{
    struct failure told = {0};
    message_close_fds(message);
    memcpy(&told, message->body, message->size < sizeof told ? message->size : sizeof told - 1);
    if (told.kind >= FAILURE_KINDS || told.after_name > strlen(told.text))
        return fail("a process of the runtime sent a malformed failure");
    told.from_peer = true;
    told.cause = EREMOTE;
    if (told.kind == FAILURE_PEER_GONE) /* its peer, and not ours */
        told.kind = FAILURE_OTHER;
    failure_restore(&told);
    return -1;
}

int channel_receive(int channel, struct message *message)
{
    union fd_space space;
    struct iovec parts[] = {{&message->type, sizeof message->type},
                            {message->body, MESSAGE_MAX_BODY}};
    struct msghdr header = {.msg_iov = parts, .msg_iovlen = 2};
    header.msg_control = &space;
    header.msg_controllen = sizeof space;
    memset(message->fds, -1, sizeof message->fds);

    /* A peer that left our messages unread is reported once, ahead of its own last words. */
    ssize_t size;
    do
        size = recvmsg(channel, &header, MSG_CMSG_CLOEXEC);
    while (size < 0 && (errno == EINTR || errno == ECONNRESET));
    if (size < 0)
        return fail_errno("receive a message");

    if (header.msg_controllen >= CMSG_LEN(0) && space.align.cmsg_type == SCM_RIGHTS)
        memcpy(message->fds, space.bytes + CMSG_LEN(0), space.align.cmsg_len - CMSG_LEN(0));
    if ((size_t)size < sizeof message->type) {
        message_close_fds(message);
        return fail_as(FAILURE_PEER_GONE, "a process of the runtime ended unexpectedly");
    }
    if (header.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) {
        message_close_fds(message);
        return fail("a message arrived cut short");
    }
    message->size = (size_t)size - sizeof message->type;
    message->body[message->size] = '\0';
    return message->type == MESSAGE_FAILED ? adopt_failure(message) : 0;
}

int channel_expect(int channel, uint32_t type, struct message *message)
{
    if (channel_receive(channel, message) < 0)
        return -1;
    if (message->type == type)
        return 0;
    message_close_fds(message);
    return fail("expected message %u, received %u", type, message->type);
}

int channel_await(int channel, uint32_t type)
{
    struct message message;
    int result = channel_expect(channel, type, &message);
    message_close_fds(&message);
    return result;
}

int message_body(const struct message *message, void *out, size_t size)
{
    if (message->size != size)
        return fail("message %u has the wrong size", message->type);
    memcpy(out, message->body, size);
    return 0;
}

void message_close_fds(struct message *message)
{
    for (size_t i = 0; i < MESSAGE_MAX_FDS; i++)
        close_fd(&message->fds[i]);
}

size_t fds_gather(int *fds, size_t count, uint32_t *present)
{
    size_t gathered = 0;
    *present = 0;
    for (size_t i = 0; i < count; i++) {
        int fd = take_fd(&fds[i]);
        *present |= (uint32_t)(fd >= 0) << i;
        if (fd >= 0)
            fds[gathered++] = fd;
    }
    return gathered;
}

void message_spread_fds(struct message *message, uint32_t present)
{
    int left = __builtin_popcount(present);
    for (int place = MESSAGE_MAX_FDS - 1; place >= 0; place--)
        if (present >> place & 1) {
            int fd = take_fd(&message->fds[--left]);
            message->fds[place] = fd;
        }
}
