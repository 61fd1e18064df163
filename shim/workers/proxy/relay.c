#include "workers/proxy/relay.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "workers/proxy/pace.h"

enum {
    PIECE_SIZE = 64 << 10
};

/* It reads only while nothing is pending, so the slower side sets the pace. */
struct flow {
    enum direction direction;
    int from, to;
    struct buffer *pending;
    size_t written;
    bool ended; /* nothing follows what is pending */
};

/* Call it once the socket is readable. */
static ssize_t receive(int fd, struct buffer *out)
{
    pace();
    ssize_t size = recv(fd, buffer_reserve(out, PIECE_SIZE), PIECE_SIZE, 0);
    buffer_resize(out, out->size + (size > 0 ? (size_t)size : 0));
    return size < 0 ? fail_errno("the connection broke") : size;
}

ssize_t receive_by(int fd, struct buffer *out, uint64_t due_ms)
{
    uint64_t now = clock_monotonic_ms();
    if (now >= due_ms || !fd_wait(fd, (int)(due_ms - now)))
        return fail("the client took too long");
    return receive(fd, out);
}

void reset_on_close(int socket)
{
    static const struct linger at_once = {.l_onoff = 1};
    if (socket >= 0)
        setsockopt(socket, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

static int fill_tunnel(struct flow *flow)
{
    ssize_t size = receive(flow->from, flow->pending);
    flow->ended = size == 0;
    if (flow->ended)
        shutdown(flow->to, SHUT_WR);
    return size < 0 ? -1 : 0;
}

static int fill_request(struct connection_relay *relay, struct flow *flow)
{
    ssize_t size = receive(flow->from, relay->input);
    if (size <= 0)
        return fail("the request was cut short");
    ssize_t used = request_read(relay->request, relay->input->data, relay->input->size);
    if (used < 0)
        return -1;
    buffer_drop_front(relay->input, (size_t)used);
    flow->ended = relay->request->complete;
    return 0;
}

static int fill_response(struct connection_relay *relay, struct flow *flow)
{
    if (receive(flow->from, flow->pending) < 0)
        return -1;
    ssize_t used = response_read(relay->response, flow->pending->data, flow->pending->size);
    if (used < 0)
        return -1;
    buffer_resize(flow->pending, (size_t)used);
    flow->ended = relay->response->complete;
    return 0;
}

static int fill(struct connection_relay *relay, struct flow *flow)
{
    int result = !relay->request           ? fill_tunnel(flow)
                 : flow->direction == SENT ? fill_request(relay, flow)
                                           : fill_response(relay, flow);
    return result < 0 ? -1 : meter_charge(relay->entry, flow->direction, flow->pending->size);
}

static int drain(struct flow *flow)
{
    size_t left = flow->pending->size - flow->written;
    ssize_t size =
        send(flow->to, flow->pending->data + flow->written, left, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size < 0 && errno == EAGAIN)
        return 0;
    if (size < 0 && flow->direction == RECEIVED)
        return fail_errno("the connection broke");
    if (size < 0) /* a server that has stopped reading may still have answered */
        flow->ended = true;
    flow->written += size < 0 ? left : (size_t)size;
    if (flow->written == flow->pending->size) {
        buffer_resize(flow->pending, 0);
        flow->written = 0;
    }
    return 0;
}

static bool is_done(const struct flow *flow)
{
    return flow->ended && !flow->pending->size;
}

static struct pollfd next_wait(const struct flow *flow)
{
    if (flow->pending->size)
        return (struct pollfd){flow->to, POLLOUT, 0};
    return (struct pollfd){flow->ended ? -1 : flow->from, POLLIN, 0};
}

static int advance(struct connection_relay *relay, struct flow *flow)
{
    if (!flow->pending->size && fill(relay, flow) < 0)
        return -1;
    return flow->pending->size ? drain(flow) : 0;
}

int relay_run(struct connection_relay *relay)
{
    AUTO_BUFFER struct buffer answer = {0};
    struct http_request *request = relay->request;
    struct flow up = {
        .direction = SENT,
        .from = relay->client,
        .to = relay->server,
        .pending = request ? request->out : relay->input,
        .ended = request && request->complete,
    };
    struct flow down = {RECEIVED, relay->server, relay->client, .pending = &answer};
    if (meter_charge(relay->entry, SENT, up.pending->size) < 0)
        return -1;

    int sandbox_end = relay->sandbox_end ? *relay->sandbox_end : -1;
    int idle_ms = relay->sandbox_end ? -1 : RELAY_IDLE_MINUTES * 60 * 1000;
    while (!is_done(&down) || (!request && !is_done(&up))) {
        struct pollfd waits[] = {
            next_wait(&up),
            next_wait(&down),
            {sandbox_end, POLLRDHUP, 0},
            {is_done(&up) ? relay->client : -1, 0, 0}, /* no read would tell of its reset */
        };
        if (TEMP_FAILURE_RETRY(poll(waits, COUNT_OF(waits), idle_ms)) <= 0)
            return fail("the connection was idle for %d minutes", RELAY_IDLE_MINUTES);
        if (waits[3].revents)
            return fail("the client went away");
        if ((waits[0].revents && advance(relay, &up) < 0) ||
            (waits[1].revents && advance(relay, &down) < 0))
            return -1;
        if (waits[2].revents) {
            sandbox_end = -1;
            up.ended = true;
            buffer_resize(up.pending, 0);
        }
    }
    return 0;
}
