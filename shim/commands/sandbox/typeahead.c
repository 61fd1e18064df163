#include "commands/sandbox/typeahead.h"

#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/process.h"

enum {
    QUEUE_BYTES = 4095, /* what a terminal holds for its reader */
    HISTORY_BYTES = 64 << 10,
    ERASE = 0x7f,
};

static struct buffer typed; /* the latest of it */
static struct kept {
    size_t size; /* past the room in `text` if there was too much */
    char text[QUEUE_BYTES];
} * kept;

int typeahead_expect(void)
{
    return (kept = shared_memory(sizeof *kept)) ? 0 : -1;
}

static char plain_newline(char byte)
{
    return (char)(byte == '\r' ? '\n' : byte);
}

void typeahead_note(const char *data, size_t size)
{
    for (size_t i = 0; kept && i < size; i++) {
        char byte = plain_newline(data[i]);
        if (byte != ERASE)
            buffer_add(&typed, &byte, 1);
        else if (typed.size && typed.data[typed.size - 1] != '\n')
            buffer_resize(&typed, typed.size - 1);
    }
    if (typed.size > 2 * (size_t)HISTORY_BYTES)
        buffer_drop_front(&typed, typed.size - HISTORY_BYTES);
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
void typeahead_keep(const char *unread, size_t size)
{
    size_t start = typed.size;
    while (start && size && is_plain(typed.data[start - 1]) &&
           typed.data[start - 1] == plain_newline(unread[size - 1]))
        start--, size--;
    while (start && start < typed.size && typed.data[start - 1] != '\n')
        start++;
    if (!kept || start == typed.size)
        return;
    kept->size = typed.size - start;
    if (kept->size <= sizeof kept->text)
        memcpy(kept->text, typed.data + start, kept->size);
}

/* Makes all that is queued readable at once, and keeps what is added from acting or showing. */
static int make_quiet(int terminal, struct termios modes, bool by_lines)
{
    modes.c_lflag &= ~(tcflag_t)(ECHO | ECHONL | ISIG | (by_lines ? 0 : ICANON));
    if (!by_lines)
        modes.c_cc[VMIN] = modes.c_cc[VTIME] = 0;
    return tcsetattr(terminal, TCSANOW, &modes);
}

static void drain(int terminal, struct buffer *out)
{
    ssize_t size;
    while (out->size < HISTORY_BYTES &&
           (size = read(terminal, buffer_reserve(out, QUEUE_BYTES), QUEUE_BYTES)) > 0)
        buffer_resize(out, out->size + (size_t)size);
}

void typeahead_keep_from_pty(int master, const struct buffer *unsent)
{
    struct termios modes;
    AUTO_BUFFER struct buffer unread = {0};
    if (!typed.size)
        return;
    AUTO_CLOSE int slave = ioctl(master, TIOCGPTPEER, O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (slave >= 0 && tcgetattr(slave, &modes) == 0 && make_quiet(slave, modes, false) == 0)
        drain(slave, &unread);
    buffer_add(&unread, unsent->data, unsent->size);
    typeahead_keep(unread.data, unread.size);
}

static bool push(int terminal, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (ioctl(terminal, TIOCSTI, &text[i]) < 0)
            return false;
    return true;
}

/* What was typed since has to come after. A space tests for permission before that is taken out. */
static bool put_in_front(int terminal, struct termios modes)
{
    AUTO_BUFFER struct buffer later = {0};
    if (make_quiet(terminal, modes, false) < 0 || !push(terminal, " ", 1))
        return false;
    drain(terminal, &later);
    size_t size = later.size ? later.size - 1 : 0;
    bool fits = kept->size + size <= QUEUE_BYTES;
    return make_quiet(terminal, modes, true) == 0 &&
           push(terminal, kept->text, fits ? kept->size : 0) && push(terminal, later.data, size) &&
           fits;
}

void typeahead_put_back(int terminal)
{
    struct termios modes;
    if (!kept || !kept->size || tcgetattr(terminal, &modes) < 0)
        return;
    bool returned = kept->size <= QUEUE_BYTES && put_in_front(terminal, modes);
    tcsetattr(terminal, TCSANOW, &modes);
    if (!returned)
        print_notice("the command did not read what was typed, and the terminal would not take it "
                     "back; add </dev/null to leave the keyboard to the shell");
}
