#include "workers/streams/unread.h"

#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/amounts.h"
#include "base/fd.h"
#include "base/process.h"

enum {
    MOST_BYTES = 64 << 10
};

static struct {
    _Atomic size_t size;
    char text[MOST_BYTES];
} * unread;

int unread_expect(void)
{
    return (unread = shared_memory_for_workers(sizeof *unread)) ? 0 : -1;
}

bool unread_is_expected(void)
{
    return unread;
}

int terminal_make_quiet(int terminal, struct termios modes, bool by_lines)
{
    modes.c_lflag &= ~(tcflag_t)(ECHO | ECHONL | ISIG | (by_lines ? 0 : ICANON));
    if (!by_lines)
        modes.c_cc[VMIN] = modes.c_cc[VTIME] = 0;
    return tcsetattr(terminal, TCSANOW, &modes);
}

void drain_queue(int fd, struct buffer *out)
{
    ssize_t size;
    while (out->size < MOST_BYTES && (size = read(fd, buffer_reserve(out, 4096), 4096)) > 0)
        buffer_resize(out, out->size + (size_t)size);
}

void unread_publish(int master, const struct buffer *unsent)
{
    struct termios modes;
    AUTO_BUFFER struct buffer text = {0};
    if (!unread)
        return;
    AUTO_CLOSE int slave = ioctl(master, TIOCGPTPEER, O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (slave >= 0 && tcgetattr(slave, &modes) == 0 &&
        terminal_make_quiet(slave, modes, false) == 0)
        drain_queue(slave, &text);
    buffer_add(&text, unsent->data, unsent->size);
    size_t size = clamp(text.size, 0, MOST_BYTES);
    unread->size = size;
    if (size)
        memcpy(unread->text, text.data + text.size - size, size);
}

void unread_collect(struct buffer *out)
{
    if (unread)
        buffer_add(out, unread->text, clamp(unread->size, 0, MOST_BYTES));
}
