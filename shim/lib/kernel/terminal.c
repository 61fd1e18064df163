#include "lib/kernel/terminal.h"

#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/vfs.h>
#include <termios.h>

#include "base/channel.h"
#include "base/fd.h"
#include "base/path.h"
#include "lib/kernel/image.h"

int pty_open(int root, struct pty *out)
{
    struct statfs filesystem;
    AUTO_CLOSE int folder = image_open(root, "/dev/pts", O_PATH | O_DIRECTORY);
    if (folder < 0 || fstatfs(folder, &filesystem) < 0 || filesystem.f_type != DEVPTS_SUPER_MAGIC)
        return fail("a terminal needs a devpts mount on /dev/pts");

    int unlocked = 0;
    int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    AUTO_CLOSE int master = open_resolved(folder, "ptmx", flags, 0, RESOLVE_NO_XDEV);
    int slave = master < 0 || ioctl(master, TIOCSPTLCK, &unlocked) < 0
                    ? -1
                    : ioctl(master, TIOCGPTPEER, flags);
    if (slave < 0)
        return fail_errno("make a terminal");
    *out = (struct pty){take_fd(&master), slave};
    return 0;
}

int pty_send(const char *socket_path, int master)
{
    AUTO_CLOSE int named = open(socket_path, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int connection = named < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection < 0 || connect_to_file(connection, named) < 0)
        return fail_errno("connect to the console socket %s", socket_path);
    static const char name[] = "/dev/ptmx";
    return send_with_fds(connection, name, sizeof name - 1, &master, 1);
}

int pty_listen(const char *socket_path)
{
    AUTO_CLOSE int folder = open(path_parent(socket_path), O_PATH | O_CLOEXEC);
    return socket_listen(folder, path_name(socket_path), SOCK_STREAM | SOCK_NONBLOCK);
}

int pty_receive(int listener)
{
    struct message message;
    AUTO_CLOSE int connection = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (connection < 0 || channel_receive(connection, &message) < 0 || message.fds[0] < 0)
        return fail("the delegate sent no terminal");
    return message.fds[0];
}

int terminal_make_raw(int fd)
{
    struct termios modes;
    if (tcgetattr(fd, &modes) < 0)
        return fail_errno("read the terminal's modes");
    cfmakeraw(&modes);
    return tcsetattr(fd, TCSANOW, &modes) < 0 ? fail_errno("make the terminal raw") : 0;
}

void terminal_copy_size(int from, int to)
{
    struct winsize size;
    if (ioctl(from, TIOCGWINSZ, &size) == 0 && (size.ws_row || size.ws_col))
        ioctl(to, TIOCSWINSZ, &size);
}

static struct {
    int fd;
    struct termios modes;
} borrowed = {.fd = -1};

int terminal_borrow(int fd)
{
    if (tcgetattr(fd, &borrowed.modes) < 0)
        return fail_errno("read the terminal's modes");
    borrowed.fd = fd;
    return terminal_make_raw(fd);
}

void terminal_give_back(void)
{
    if (borrowed.fd >= 0)
        tcsetattr(borrowed.fd, TCSADRAIN, &borrowed.modes);
    borrowed.fd = -1;
}
