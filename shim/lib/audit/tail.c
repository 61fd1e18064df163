#include "lib/audit/tail.h"

#include <string.h>
#include <unistd.h>

#include "base/fd.h"

/* Reads up to `size` bytes that end at `end`. */
static ssize_t read_before(int fd, off_t end, char *out, off_t size)
{
    if (size > end)
        size = end;
    return pread(fd, out, (size_t)size, end - size);
}

static off_t end_of_whole_lines(int fd, off_t end)
{
    char block[4096];
    while (end > 0) {
        ssize_t size = read_before(fd, end, block, sizeof block);
        if (size <= 0)
            return -1;
        end -= size;
        const char *newline = memrchr(block, '\n', (size_t)size);
        if (newline)
            return end + (newline - block) + 1;
    }
    return 0;
}

static bool trailer_ends_at(int fd, off_t end, struct trailer *out)
{
    char text[CHAIN_MAX_TRAILER];
    ssize_t size = read_before(fd, end, text, sizeof text);
    return size > 0 && chain_read_trailer(text, (size_t)size, out);
}

int tail_link(int dir, const struct day *day, struct link *out)
{
    struct stat status;
    AUTO_CLOSE int fd = folder_open_file(dir, day->file, O_RDONLY, &status);
    off_t end = fd < 0 ? -1 : end_of_whole_lines(fd, status.st_size);
    if (end < 0)
        return -1;
    struct trailer trailer;
    *out = end && trailer_ends_at(fd, end - 1, &trailer) ? trailer.link : chain_origin();
    return 0;
}

off_t tail_mend(int dir, const struct day *day)
{
    struct stat status;
    AUTO_CLOSE int fd = folder_open_file(dir, day->file, O_RDONLY, &status);
    off_t end = fd < 0 ? -1 : end_of_whole_lines(fd, status.st_size);
    if (end < 0)
        return -1;
    if (end == status.st_size)
        return 0;
    /* Only now for writing: a finished day may have been made immutable. */
    AUTO_CLOSE int writable = folder_open_file(dir, day->file, O_WRONLY | O_APPEND, &status);
    struct trailer trailer;
    if (writable < 0)
        return -1;
    if (trailer_ends_at(fd, status.st_size, &trailer))
        return write_all(writable, "\n", 1);
    return ftruncate(writable, end) < 0 ? -1 : status.st_size - end;
}
