/* Typed messages, with descriptors, between agentsbx's own processes (SOCK_SEQPACKET). */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    MESSAGE_FAILED = 0, /* carries the sender's failure; every protocol numbers its own from 1 */
    MESSAGE_MAX_FDS = 32,
    MESSAGE_MAX_BODY = 2048,
};

struct message {
    uint32_t type;
    size_t size;
    _Alignas(uint64_t) char body[MESSAGE_MAX_BODY + 1]; /* a NUL follows it */
    int fds[MESSAGE_MAX_FDS];                           /* -1 past the last */
};

int channel_pair(int ends[2]);
/* A named socket in a folder, whatever the length of the folder's path. */
int channel_listen(int dir, const char *name);
int socket_listen(int dir, const char *name, int type); /* for other programs' protocols */
int channel_connect(int dir, const char *name);

int channel_send(int channel, uint32_t type, const void *body, size_t size, const int *fds,
                 size_t fd_count);
int channel_say(int channel, uint32_t type);
void channel_send_failure(int channel);

/*
 * These and the calls above fail as FAILURE_PEER_GONE when the other end is. A MESSAGE_FAILED fails
 * too: the peer's failure becomes this thread's, and error_is_from_peer() is then true.
 */
int channel_receive(int channel, struct message *message);
int channel_expect(int channel, uint32_t type, struct message *message);
/* Waits for a message that carries nothing. */
int channel_await(int channel, uint32_t type);
/* Copies the body out if it is exactly that large. */
int message_body(const struct message *message, void *out, size_t size);
void message_close_fds(struct message *message);

/* For a list with gaps: moves the open descriptors to its front, and sets a bit for each place. */
size_t fds_gather(int *fds, size_t count, uint32_t *present);
/* Puts them back in those places. */
void message_spread_fds(struct message *message, uint32_t present);

/* One datagram of raw bytes with descriptors, as other programs' protocols want it. */
int send_with_fds(int socket, const void *data, size_t size, const int *fds, size_t fd_count);
