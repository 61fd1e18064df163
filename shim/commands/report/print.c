#include "commands/report/print.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static bool is_safe(const char *character, size_t size)
{
    AUTO_BUFFER struct buffer escaped = {0};
    char text[5] = "";
    buffer_add_escaped(&escaped, memcpy(text, character, size));
    return escaped.size == size;
}

void print_json(const char *text, size_t size)
{
    size_t printed = 0;
    for (size_t at = 0; at < size;) {
        if ((text[at] >= ' ' && text[at] <= '~') || text[at] == '\n') {
            at++;
            continue;
        }
        uint32_t code;
        size_t length = utf8_decode(text + at, size - at, &code);
        if (length && is_safe(text + at, length)) {
            at += length;
            continue;
        }
        fwrite(text + printed, 1, at - printed, stdout);
        if (!length || code >= ' ') /* those below are white space between values */
            printf("\\u%04" PRIx32, length ? code : 0xfffd);
        at += length ? length : 1;
        printed = at;
    }
    fwrite(text + printed, 1, size - printed, stdout);
}

void print_json_from(struct json_writer *writer)
{
    json_end(writer);
    print_json(writer->out->data, writer->out->size);
    buffer_free(writer->out);
}

int print_finish(void)
{
    return fflush(stdout) != 0 || ferror(stdout) ? fail_errno("write to standard output") : 0;
}

const char *about_duration(uint64_t milliseconds)
{
    uint64_t seconds = milliseconds / 1000;
    if (!seconds)
        return arena_format("%" PRIu64 "ms", milliseconds);
    if (seconds < 60)
        return arena_format("%.1fs", (double)milliseconds / 1000);
    if (seconds < 3600)
        return arena_format("%" PRIu64 "m%02" PRIu64 "s", seconds / 60, seconds % 60);
    return arena_format("%" PRIu64 "h%02" PRIu64 "m", seconds / 3600, seconds / 60 % 60);
}

const char *about_size(uint64_t bytes)
{
    if (bytes < 1024)
        return arena_format("%" PRIu64 "B", bytes);
    const char *unit = "KMGTPE";
    double size = (double)bytes / 1024;
    for (; size >= 1024; unit++)
        size /= 1024;
    return arena_format("%.1f%c", size, *unit);
}

const char *short_id(const char *id)
{
    size_t size = strlen(id);
    return size >= 32 && strspn(id, "0123456789abcdef") == size ? arena_copy(id, 12) : id;
}

const char *cut_to(const char *text, size_t size)
{
    if (strlen(text) <= size)
        return text;
    while (size && (text[size] & 0xc0) == 0x80)
        size--;
    return arena_format("%.*s...", (int)size, text);
}
