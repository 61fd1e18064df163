#include "commands/report/reader.h"

#include <string.h>
#include <unistd.h>

#include "base/fd.h"

enum {
    BLOCK_SIZE = 2 * AUDIT_MAX_LINE
};

struct log_reader reader_for(const char *path)
{
    return (struct log_reader){.path = path, .dir = -1, .fd = -1};
}

void reader_close(struct log_reader *reader)
{
    close_fd(&reader->fd);
    close_fd(&reader->dir);
    buffer_free(&reader->days);
    buffer_free(&reader->block);
}

bool position_before(const struct position *a, const struct position *b)
{
    int order = strcmp(a->day.file, b->day.file);
    return order ? order < 0 : a->offset < b->offset;
}

static bool take_line(struct log_reader *reader, struct line *line)
{
    if (reader->taken == reader->block.size)
        return false;
    const char *start = reader->block.data + reader->taken;
    const char *end = memchr(start, '\n', reader->block.size - reader->taken);
    if (!end)
        return false;
    size_t size = (size_t)(end - start);
    *line = (struct line){start, reader->overlong || size >= AUDIT_MAX_LINE ? 0 : size};
    reader->line_at = (struct position){reader->day, reader->block_at + (off_t)reader->taken};
    reader->taken += size + 1;
    reader->overlong = false;
    reader->line_number++;
    return true;
}

/* An unfinished line is read afresh each time: a writer may have replaced it since. */
static int next_in_file(struct log_reader *reader, struct line *line)
{
    if (reader->fd < 0)
        return 0;
    for (bool at_end = false; !take_line(reader, line);) {
        if (at_end)
            return 0;
        if (reader->block.size - reader->taken >= AUDIT_MAX_LINE) {
            reader->overlong = true;
            reader->taken = reader->block.size;
        }
        reader->block_at += (off_t)reader->taken;
        reader->taken = 0;
        buffer_resize(&reader->block, 0);
        char *block = buffer_reserve(&reader->block, BLOCK_SIZE);
        ssize_t size = pread(reader->fd, block, BLOCK_SIZE, reader->block_at);
        if (size < 0)
            return folder_fail(reader->path, reader->day.file);
        buffer_resize(&reader->block, (size_t)size);
        at_end = size < BLOCK_SIZE;
    }
    return 1;
}

static int find_later_days(struct log_reader *reader)
{
    if (reader->dir < 0)
        reader->dir = open(reader->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (reader->dir < 0)
        return errno == ENOENT ? 0 : folder_fail(reader->path, NULL);
    struct arena_mark mark = arena_mark();
    day_list days = {0};
    int result = folder_list_days(reader->dir, &days) < 0 ? folder_fail(reader->path, NULL) : 0;
    EACH(day, days)
        if (strcmp(day->file, reader->day.file) > 0 &&
            strcmp(day->file, reader->from.day.file) >= 0)
            buffer_add(&reader->days, day, sizeof *day);
    arena_release(mark);
    return result;
}

static int open_next_day(struct log_reader *reader)
{
    struct stat status;
    memcpy(&reader->day, reader->days.data, sizeof reader->day);
    buffer_drop_front(&reader->days, sizeof reader->day);
    close_fd(&reader->fd);
    /* One byte early, so that the piece to pass over is empty if a line begins just there. */
    bool within = reader->from.offset && text_equal(reader->day.file, reader->from.day.file);
    reader->block_at = within ? reader->from.offset - 1 : 0;
    reader->line_number = 0;
    reader->fd = folder_open_file(reader->dir, reader->day.file, O_RDONLY, &status);
    if (reader->fd < 0 && errno != ENOENT) /* retention may have taken it meanwhile */
        return folder_fail(reader->path, reader->day.file);
    reader->files += reader->fd >= 0;
    return 0;
}

int reader_next(struct log_reader *reader, struct line *line)
{
    for (;;) {
        int found = next_in_file(reader, line);
        if (found > 0 && position_before(&reader->line_at, &reader->from))
            continue;
        if (found)
            return found;
        reader->fragment = reader->overlong || reader->taken < reader->block.size;
        if (!reader->days.size) {
            /* Once a later file exists, this one is complete, so it is read one last time. */
            if (find_later_days(reader) < 0)
                return -1;
            if (!reader->days.size)
                return 0;
            continue;
        }
        buffer_resize(&reader->block, 0);
        reader->taken = 0;
        reader->overlong = false;
        if (reader->fragment) {
            close_fd(&reader->fd);
            reader->line_number++;
            *line = (struct line){"", 0};
            return 1;
        }
        if (open_next_day(reader) < 0)
            return -1;
    }
}

/* To the end of the file before. */
static int step_to_earlier_day(const char *path, struct position *position)
{
    AUTO_READER struct log_reader reader = reader_for(path);
    if (find_later_days(&reader) < 0)
        return -1;
    for (size_t i = reader.days.size / sizeof(struct day); i-- > 0;) {
        const struct day *day = (const struct day *)reader.days.data + i;
        struct stat status;
        if (*position->day.file && strcmp(day->file, position->day.file) >= 0)
            continue;
        /* Whoever reads it says what is wrong with it. */
        bool sized = fstatat(reader.dir, day->file, &status, AT_SYMLINK_NOFOLLOW) == 0;
        *position = (struct position){*day, sized ? status.st_size : 0};
        return 1;
    }
    return 0;
}

int reader_step_back(const char *path, struct position *position, off_t bytes)
{
    int moved = position->offset ? 1 : step_to_earlier_day(path, position);
    position->offset -= bytes < position->offset ? bytes : position->offset;
    return moved;
}
