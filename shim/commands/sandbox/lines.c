#include "commands/sandbox/lines.h"

#include <string.h>
#include <unistd.h>

enum {
    READ_BYTES = 64 << 10
};

int lines_fill(struct lines *lines, int fd)
{
    struct buffer *data = &lines->data;
    buffer_drop_front(data, lines->start);
    lines->searched -= lines->start;
    lines->start = 0;
    /* Each job is a fork, and would pay for what one long line left behind. */
    if (!data->size && data->capacity > (size_t)4 * READ_BYTES)
        buffer_free(data);
    ssize_t size = read(fd, buffer_reserve(data, READ_BYTES), READ_BYTES);
    if (size < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : fail_errno("read the jobs");
    buffer_resize(data, data->size + (size_t)size);
    lines->ended = size == 0;
    return 0;
}

bool lines_next(struct lines *lines, struct bytes *out)
{
    const struct buffer *data = &lines->data;
    while (lines->start < data->size) {
        const char *line = data->data + lines->start;
        const char *end = memchr(data->data + lines->searched, '\n', data->size - lines->searched);
        size_t size = end ? (size_t)(end - line) : data->size - lines->start;
        bool skipped = lines->skipping;
        lines->searched = lines->start + size + (end != NULL);
        if (!end && !lines->ended && !skipped && size <= LINE_MAX_BYTES)
            return false;
        lines->start = lines->searched;
        lines->skipping = !end;
        if (skipped)
            continue;
        lines->number++;
        *out = size > LINE_MAX_BYTES ? (struct bytes){0} : (struct bytes){line, size};
        return true;
    }
    return false;
}
