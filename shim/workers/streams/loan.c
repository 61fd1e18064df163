#include "workers/streams/loan.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"

enum {
    LOT_BYTES = 64 << 10, /* what a pipe holds by default */
    BUSY_LOT_BYTES = 256 << 10,
    BUSY_AFTER_BYTES = 1 << 20,
    SMALL_READ_BYTES = 1024,
    REST_MS = 1,
};

static char chunk[BUSY_LOT_BYTES];

static ssize_t peek_at_pipe(const struct loan *loan, size_t most)
{
    ssize_t size = tee(loan->relay->source.fd, loan->copy[1], most, SPLICE_F_NONBLOCK);
    /* A pipe in packet mode gives one packet a read. */
    for (ssize_t done = 0, got; done < size; done += got)
        if ((got = read(loan->copy[0], chunk + done, (size_t)(size - done))) <= 0)
            return -1;
    return size;
}

static ssize_t peek(const struct loan *loan, size_t most)
{
    int source = loan->relay->source.fd;
    if (loan->kind == LOAN_FILE)
        return pread(source, chunk, most, lseek(source, 0, SEEK_CUR));
    return loan->kind == LOAN_PIPE ? peek_at_pipe(loan, most)
                                   : recv(source, chunk, most, MSG_PEEK | MSG_DONTWAIT);
}

/* Takes the start of the lot from the source, unless another reader has been there first. */
static void consume(const struct loan *loan, size_t size)
{
    int source = loan->relay->source.fd;
    if (loan->kind == LOAN_FILE)
        lseek(source, (off_t)size, SEEK_CUR);
    if (loan->kind == LOAN_FILE || peek(loan, size) != (ssize_t)size ||
        memcmp(chunk, loan->unread.data, size) != 0)
        return;
    if (loan->kind == LOAN_SOCKET) {
        recv(source, chunk, size, MSG_DONTWAIT);
        return;
    }
    /* Unlike a read, this never waits, and leaves the flags that the caller shares alone. */
    ssize_t left = splice(source, NULL, loan->copy[1], NULL, size, SPLICE_F_NONBLOCK);
    for (ssize_t got = 1; left > 0 && got > 0; left -= got)
        got = read(loan->copy[0], chunk, sizeof chunk);
}

/* Returns how much the workload has read since the last call. */
static size_t account(struct loan *loan)
{
    const struct relay *relay = loan->relay;
    int queued;
    if (relay->source.fd < 0 || ioctl(relay->sink.fd, FIONREAD, &queued) < 0)
        return 0;
    size_t left = (size_t)queued + relay->pending.size;
    size_t taken = left < loan->unread.size ? loan->unread.size - left : 0;
    if (taken) {
        consume(loan, taken);
        buffer_drop_front(&loan->unread, taken);
    }
    return taken;
}

/* If the workload has closed its end, the lot stays unread and no other follows. */
static void deliver(struct loan *loan)
{
    struct relay *relay = loan->relay;
    ssize_t written =
        relay->pending.size ? write(relay->sink.fd, relay->pending.data, relay->pending.size) : 0;
    if (written > 0)
        buffer_drop_front(&relay->pending, (size_t)written);
    relay->source.events = loan->unread.size ? 0 : POLLIN;
}

static int hear_of_reads(const struct loan *loan, bool wanted)
{
    return fcntl(loan->relay->sink.fd, F_SETFL, O_NONBLOCK | (wanted ? O_ASYNC : 0));
}

void loan_settle(struct loan *loan)
{
    if (!loan->unread.size)
        return;
    size_t taken = account(loan);
    deliver(loan);
    /* A shell reads a byte at a time, and must not wake this process for each. */
    if (taken && taken < SMALL_READ_BYTES && loan->unread.size && hear_of_reads(loan, false) == 0)
        loan->relay->source.due_ms = clock_monotonic_ms() + REST_MS;
}

/* With room for several lots in the source, its writer works while the workload reads. */
static void enlarge_pipes(const struct loan *loan)
{
    fcntl(loan->relay->sink.fd, F_SETPIPE_SZ, BUSY_LOT_BYTES);
    if (loan->kind == LOAN_PIPE && fcntl(loan->copy[0], F_SETPIPE_SZ, BUSY_LOT_BYTES) > 0)
        fcntl(loan->relay->source.fd, F_SETPIPE_SZ, 4 * BUSY_LOT_BYTES);
}

static void offer(struct loan *loan)
{
    struct relay *relay = loan->relay;
    bool busy = relay->read_bytes >= BUSY_AFTER_BYTES;
    ssize_t size = peek(loan, busy ? BUSY_LOT_BYTES : LOT_BYTES);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size <= 0) {
        relay_end_source(relay);
        if (relay->closes_sink)
            close_fd(&relay->sink.fd);
        return;
    }
    buffer_add(&loan->unread, chunk, (size_t)size);
    relay->read_bytes += (uint64_t)size;
    if (!busy && relay->read_bytes >= BUSY_AFTER_BYTES)
        enlarge_pipes(loan);
    relay->take(relay->owner, relay, chunk, (size_t)size);
    deliver(loan);
}

static void on_source(void *owner, short events)
{
    struct loan *loan = owner;
    if (!events && hear_of_reads(loan, true) == 0)
        loan_settle(loan);
    else if (events && !loan->unread.size)
        offer(loan);
}

static enum loan_kind kind_of(int fd)
{
    struct stat file = {0};
    int type = 0;
    fstat(fd, &file);
    if (S_ISFIFO(file.st_mode))
        return LOAN_PIPE;
    if (getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0)
        return type == SOCK_STREAM ? LOAN_SOCKET : LOAN_NONE;
    if (S_ISREG(file.st_mode) || S_ISBLK(file.st_mode))
        return pread(fd, chunk, 0, 0) == 0 && lseek(fd, 0, SEEK_CUR) >= 0 ? LOAN_FILE : LOAN_NONE;
    return LOAN_NONE;
}

int loan_prepare(struct loan *loan, struct relay *relay)
{
    *loan = (struct loan){kind_of(relay->source.fd), relay, .copy = {-1, -1}};
    if (loan->kind == LOAN_NONE)
        return 0;
    relay->source.ready = on_source;
    relay->source.owner = loan;
    if (loan->kind == LOAN_PIPE && pipe2(loan->copy, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno("set up the input");
    return 0;
}

int loan_start(struct loan *loan)
{
    return loan->kind && hear_of_reads(loan, true) < 0 ? fail_errno("set up the input") : 0;
}

void loan_end(struct loan *loan)
{
    if (loan->kind == LOAN_NONE)
        return;
    account(loan);
    loan->relay->source.due_ms = 0;
    close_fd(&loan->copy[0]);
    close_fd(&loan->copy[1]);
    buffer_free(&loan->unread);
}
