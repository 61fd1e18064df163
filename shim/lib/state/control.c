#include "lib/state/control.h"

#include "base/fd.h"

int control_open(int state_dir, enum control_message type, const void *body, size_t size,
                 const int *fds, size_t fd_count, struct message *reply)
{
    AUTO_CLOSE int channel = channel_connect(state_dir, CONTROL_SOCKET);
    if (channel >= 0 && channel_send(channel, type, body, size, fds, fd_count) == 0 &&
        (reply ? channel_expect(channel, CONTROL_OK, reply) : channel_await(channel, CONTROL_OK)) ==
            0)
        return take_fd(&channel);
    /* Engines look for these words. */
    return error_is(FAILURE_PEER_GONE) ? fail_as(FAILURE_NOT_RUNNING, "container not running") : -1;
}

int control_ask(int state_dir, enum control_message type, const void *body, size_t size,
                const int *fds, size_t fd_count, struct message *reply)
{
    AUTO_CLOSE int channel = control_open(state_dir, type, body, size, fds, fd_count, reply);
    return channel < 0 ? -1 : 0;
}

const char *control_pod_identity(const char *pod_id, const char *policy)
{
    return arena_format("%.256s %.1024s", pod_id, policy);
}
