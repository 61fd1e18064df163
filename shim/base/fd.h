/* Descriptors and whole files. Every descriptor made here is close-on-exec. */
#pragma once

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"

/* Closes *fd if it is open and sets it to -1. Keeps errno. */
void close_fd(int *fd);
#define AUTO_CLOSE __attribute__((cleanup(close_fd)))

/* Moves a descriptor out of an AUTO_CLOSE variable. */
static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

/* These set errno only; the caller names the failure. */
int open_resolved(int dir, const char *path, int flags, mode_t mode, uint64_t resolve);
/* Resolves `path` as if `root` were "/", so no link in a hostile tree leads out of it. */
int open_in_root(int root, const char *path, int flags);
/* Opens what `fd` refers to again, with a file description of its own. */
int reopen_fd(int fd, int flags);
int write_all(int fd, const void *data, size_t size);
int make_folders(const char *path, mode_t mode);
/* Where a link points, in the arena, or NULL. */
const char *read_link(int dir, const char *path);
/* Connects to the socket file that `file` is an O_PATH descriptor of, however long its path. */
int connect_to_file(int socket, int file);

/* Whether it is readable, or becomes so within the time; -1 waits for ever. */
bool fd_wait(int fd, int timeout_ms);

/* Where `fd` is now, as this process's root sees it. NULL on failure. */
const char *fd_path(int fd);

/* These append to `out`, and fail past `limit` bytes. */
int read_all(int fd, size_t limit, struct buffer *out);
int read_file(int dir, const char *path, size_t limit, struct buffer *out);
/* The same as a text in the arena, or NULL. */
char *read_file_text(int dir, const char *path, size_t limit);
/* One write to a file that exists, such as a kernel setting. */
int write_setting(int dir, const char *path, const char *value);
/* Readers see the old file or the whole new one. */
int replace_file(int dir, const char *path, const void *data, size_t size, mode_t mode);
/* A nameless file that holds the data, positioned at its start. */
int file_in_memory(const void *data, size_t size);
/* Takes the setuid and setgid bits from a regular file, which may be open as O_PATH. */
int drop_privilege_bits(int fd);
/* Removes a folder and all in it, following no link and entering no mount. */
int remove_tree(int dir, const char *name);

/* Closes every descriptor from `first` up that is not in `keep`, which may hold -1. */
int close_others(int first, const int *keep, size_t count);
/* Points descriptors 0 to 2 at /dev/null. */
int detach_stdio(void);
