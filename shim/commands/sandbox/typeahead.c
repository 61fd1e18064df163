#include "commands/sandbox/typeahead.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "workers/streams/relay.h"
#include "workers/streams/unread.h"

enum {
    QUEUE_BYTES = 4095, /* what a terminal holds for its reader */
    HISTORY_BYTES = 64 << 10,
    ERASE = 0x7f,
};

static struct buffer typed; /* the latest of it */
static struct watch keyboard = {.fd = -1}, room = {.fd = -1};
static int far_end = -1;

static char plain_newline(char byte)
{
    return (char)(byte == '\r' ? '\n' : byte);
}

static void note(const char *data, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        char byte = plain_newline(data[i]);
        if (byte != ERASE)
            buffer_add(&typed, &byte, 1);
        else if (typed.size && typed.data[typed.size - 1] != '\n')
            buffer_resize(&typed, typed.size - 1);
    }
    if (typed.size > 2 * (size_t)HISTORY_BYTES)
        buffer_drop_front(&typed, typed.size - HISTORY_BYTES);
}

/* The pipe holds one read, so the rest stays in the terminal until the workload wants it. */
static void on_keys(void *owner, short events)
{
    char keys[QUEUE_BYTES];
    (void)owner, (void)events;
    ssize_t size = read(keyboard.fd, keys, sizeof keys);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    keyboard.events = 0;
    room.events = POLLOUT;
    if (size <= 0 || write(room.fd, keys, (size_t)size) != size)
        close_fd(&room.fd);
    else
        note(keys, (size_t)size);
}

static void on_room(void *owner, short events)
{
    (void)owner, (void)events;
    keyboard.events = POLLIN;
    room.events = 0;
}

int typeahead_begin(int *input)
{
    int ends[2];
    if (!isatty(*input))
        return 0;
    if (unread_expect() < 0 || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0 ||
        fcntl(ends[1], F_SETPIPE_SZ, QUEUE_BYTES) < 0 ||
        (far_end = fcntl(ends[0], F_DUPFD_CLOEXEC, 3)) < 0)
        return fail_errno("pass the keyboard on");
    relay_adopt(input, O_RDONLY);
    keyboard = (struct watch){*input, POLLIN, 0, on_keys, NULL};
    room = (struct watch){ends[1], 0, 0, on_room, NULL};
    *input = ends[0];
    return 0;
}

void typeahead_watch(struct loop *loop)
{
    loop_add(loop, &keyboard);
    loop_add(loop, &room);
}

static bool is_plain(char byte)
{
    return (unsigned char)byte >= ' ' || byte == '\n' || byte == '\t';
}

/*
 * The workload must have no say in what the shell gets. So `unread` only measures, and the text is
 * our own copy. It is cut to whole lines, so that "echo rm x" never returns as "rm x", and to plain
 * text, which leaves out the terminal's answers to the workload's escape sequences.
 */
static size_t size_to_put_back(void)
{
    AUTO_BUFFER struct buffer unread = {0};
    unread_collect(&unread);
    drain_queue(far_end, &unread);
    size_t start = typed.size, left = unread.size;
    while (start && left && is_plain(typed.data[start - 1]) &&
           typed.data[start - 1] == plain_newline(unread.data[left - 1]))
        start--, left--;
    while (start && start < typed.size && typed.data[start - 1] != '\n')
        start++;
    return typed.size - start;
}

static bool push(int terminal, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (ioctl(terminal, TIOCSTI, &text[i]) < 0)
            return false;
    return true;
}

/* What was typed since has to come after. A space tests for permission before that is taken out. */
static bool put_in_front(int terminal, struct termios modes, size_t kept)
{
    AUTO_BUFFER struct buffer later = {0};
    if (terminal_make_quiet(terminal, modes, false) < 0 || !push(terminal, " ", 1))
        return false;
    drain_queue(terminal, &later);
    size_t size = later.size ? later.size - 1 : 0;
    bool fits = kept + size <= QUEUE_BYTES;
    return terminal_make_quiet(terminal, modes, true) == 0 &&
           push(terminal, typed.data + typed.size - kept, fits ? kept : 0) &&
           push(terminal, later.data, size) && fits;
}

void typeahead_put_back(int terminal)
{
    struct termios modes;
    size_t kept = typed.size ? size_to_put_back() : 0;
    if (!kept || tcgetattr(terminal, &modes) < 0)
        return;
    bool returned = kept <= QUEUE_BYTES && put_in_front(terminal, modes, kept);
    tcsetattr(terminal, TCSANOW, &modes);
    if (!returned)
        print_notice("the command did not read what was typed, and the terminal would not take it "
                     "back; add </dev/null to leave the keyboard to the shell");
}
