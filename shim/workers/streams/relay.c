#include "workers/streams/relay.h"

#include <limits.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"

enum {
    CHUNK = 128 << 10,
    BUSY_AFTER_BYTES = 1 << 20,
    BUSY_PIPE_BYTES = 1 << 20,
};

bool relay_adopt(int *fd, int access)
{
    struct stat file = {0};
    if (fstat(*fd, &file) == 0 && S_ISREG(file.st_mode))
        return false;
    unsigned number;
    /* Opening a pty's master again would make a new one. */
    bool reopens = S_ISFIFO(file.st_mode) || (isatty(*fd) && ioctl(*fd, TIOCGPTN, &number) < 0);
    int own = reopens ? reopen_fd(*fd, access | O_NONBLOCK) : -1;
    if (own < 0)
        return !S_ISCHR(file.st_mode) || isatty(*fd);
    close(*fd);
    *fd = own;
    return false;
}

void relay_share_source(struct relay *relay)
{
    struct stat file = {0};
    int *source = &relay->source.fd;
    fstat(*source, &file);
    relay->source_is_socket = S_ISSOCK(file.st_mode);
    /* A FIFO that is opened again never polls as ended, so the first one is still what is polled.
     */
    int own = S_ISFIFO(file.st_mode) ? reopen_fd(*source, O_RDONLY | O_NONBLOCK) : -1;
    relay->reader = own < 0 ? 0 : own;
    if (S_ISCHR(file.st_mode))
        relay_adopt(source, O_RDONLY);
}

static void close_source(struct relay *relay)
{
    close_fd(&relay->source.fd);
    if (relay->reader)
        close(relay->reader);
    relay->reader = 0;
}

void relay_end_source(struct relay *relay)
{
    if (relay->source.fd < 0)
        return;
    close_source(relay);
    relay->source_is_empty = true;
    relay->take(relay->owner, relay, NULL, 0);
}

/* A blocking sink takes a small write without waiting, if it has just said so. */
static ssize_t write_some(const struct relay *relay)
{
    size_t size = relay->pending.size;
    if (relay->sink_blocks) {
        struct pollfd room = {relay->sink.fd, POLLOUT, 0};
        errno = EAGAIN;
        if (poll(&room, 1, 0) <= 0)
            return -1;
        size = size < PIPE_BUF ? size : PIPE_BUF;
    }
    return write(relay->sink.fd, relay->pending.data, size);
}

void relay_flush(struct relay *relay)
{
    while (relay->pending.size && relay->sink.fd >= 0) {
        ssize_t written = write_some(relay);
        if (written < 0 && (errno == EAGAIN || errno == EINTR))
            break;
        if (written < 0) {
            /* The writer learns of it as it would with no relay: by SIGPIPE or EIO. */
            relay->sink_error = errno;
            close_fd(&relay->sink.fd);
            if (!relay->outlives_sink)
                relay_end_source(relay);
        } else {
            relay->written_bytes += (uint64_t)written;
            buffer_drop_front(&relay->pending, (size_t)written);
        }
    }
    if (relay->sink.fd < 0)
        buffer_resize(&relay->pending, 0);
    relay->sink.events = relay->pending.size ? POLLOUT : 0;
    relay->source.events = relay->pending.size ? 0 : POLLIN;
    if (relay->closes_sink && relay->source.fd < 0 && !relay->pending.size)
        close_fd(&relay->sink.fd);
}

static void read_some(struct relay *relay)
{
    static char chunk[CHUNK];
    ssize_t size =
        relay->source_is_socket
            ? recv(relay->source.fd, chunk, sizeof chunk, MSG_DONTWAIT)
            : read(relay->reader ? relay->reader : relay->source.fd, chunk, sizeof chunk);
    relay->source_is_empty = size <= 0;
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size <= 0) {
        relay_end_source(relay);
        return;
    }
    /* Larger pipes halve the switching, but only a busy stream is worth their memory. */
    if (relay->read_bytes < BUSY_AFTER_BYTES &&
        relay->read_bytes + (size_t)size >= BUSY_AFTER_BYTES) {
        fcntl(relay->source.fd, F_SETPIPE_SZ, BUSY_PIPE_BYTES);
        fcntl(relay->sink.fd, F_SETPIPE_SZ, BUSY_PIPE_BYTES);
    }
    relay->read_bytes += (uint64_t)size;
    relay->take(relay->owner, relay, chunk, (size_t)size);
}

void relay_pump(struct relay *relay)
{
    if (!relay->pending.size && relay->source.fd >= 0)
        read_some(relay);
    relay_flush(relay);
}

static void on_source(void *relay, short events)
{
    (void)events;
    relay_pump(relay);
}

static void on_sink(void *relay, short events)
{
    (void)events;
    relay_flush(relay);
}

void relay_start(struct relay *relay, struct loop *loop, int source, int sink)
{
    relay->source = (struct watch){source, POLLIN, 0, on_source, relay};
    relay->sink = (struct watch){sink, 0, 0, on_sink, relay};
    loop_add(loop, &relay->source);
    loop_add(loop, &relay->sink);
}

void relay_close(struct relay *relay)
{
    close_source(relay);
    close_fd(&relay->sink.fd);
    buffer_free(&relay->pending);
}
