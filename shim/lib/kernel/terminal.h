/* Pseudo-terminals. */
#pragma once

#include <stdbool.h>

struct pty {
    int master, slave;
};

/* A new one in the devpts at /dev/pts under `root`. The slave is never looked up by name. */
int pty_open(int root, struct pty *out);

/* Hands a master to the engine, as the OCI console socket protocol has it. */
int pty_send(const char *socket_path, int master);

/* The engine's side of that, towards a delegate. pty_receive does not wait. */
int pty_listen(const char *socket_path);
int pty_receive(int listener);

int terminal_make_raw(int fd);
void terminal_copy_size(int from, int to);
/* Makes the terminal raw until it is given back. */
int terminal_borrow(int fd);
void terminal_give_back(void);
