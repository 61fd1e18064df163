/* The folder that audit.dir names: its files, its locks and the wording of its failures. */
#pragma once

#include <sys/stat.h>

#include "base/calendar.h"
#include "base/text.h"

struct day {
    char file[DATE_SIZE + sizeof ".jsonl"];
};
typedef LIST(struct day) day_list;

struct day day_of(struct timestamp time);
bool is_day_file(const char *name);

/*
 * Records what errno says of a file in the folder (NULL for the folder itself), and what to do.
 * Engines turn some of strerror's phrases into exit status 126 or 127, so those are reworded.
 */
void folder_blame(const char *path, const char *file);
#define folder_fail(path, file) (folder_blame(path, file), -1)

/* For writing: makes the folder if need be, and refuses one that another user could change. */
int folder_open(const char *path);

/* The rest set errno only. */

/* Opens a regular file, never through a link. */
int folder_open_file(int dir, const char *name, int flags, struct stat *status);
/* The days that have a file, oldest first. */
int folder_list_days(int dir, day_list *out);

/* Locks bytes of a file until its last descriptor closes; a size of 0 reaches past the end. */
int lock_try(int fd, off_t start, off_t size);
void lock_release(int fd, off_t start, off_t size);
/* Takes the first byte, which is held for microseconds. ETIMEDOUT if its holder is stuck. */
int lock_guard(int fd);
/* Where some other holder's lock in the range starts, or -1 if there is none. */
off_t lock_find(int fd, off_t start, off_t size);
