#include "lib/inspect/complaint.h"

#include <string.h>

enum {
    MOST_COMPLAINTS = 16,
    LONGEST_LINE = 2048,
    LONGEST_PATH = 512,
    MOST_PATHS = 8,
};

const char *const write_error_names[] = {
    [WRITE_READ_ONLY] = "EROFS",
    [WRITE_BUSY] = "EBUSY",
    [WRITE_ACROSS_MOUNTS] = "EXDEV",
    [WRITE_FORBIDDEN] = "EACCES",
};

/* glibc, musl, Go and libuv word these a little differently, and all hold these parts. */
static const char *const phrases[] = {
    [WRITE_READ_ONLY] = "read-only file system",
    [WRITE_BUSY] = "resource busy",
    [WRITE_ACROSS_MOUNTS] = "cross-device link",
    [WRITE_FORBIDDEN] = "permission denied",
};

static strings paths_in(const char *line, const char *phrase)
{
    strings paths = {0};
    for (const char *at = line;
         *(at += strcspn(at, PLAIN_PATH_BYTES)) && paths.count < MOST_PATHS;) {
        size_t size = strspn(at, PLAIN_PATH_BYTES);
        /* In "/bin/sh: cannot create x: ..." the first word is the program that complains. */
        bool speaker = at == line && at[size] == ':' && at + size + strlen(": ") != phrase;
        if (!speaker && size <= LONGEST_PATH && memchr(at, '/', size) && !text_after(at, "//"))
            strings_add(&paths, arena_copy(at, size));
        at += size;
    }
    return paths;
}

static void read_line(const char *line, complaint_list *out)
{
    for (enum write_error error = 0; error < COUNT_OF(phrases); error++) {
        const char *phrase = strcasestr(line, phrases[error]);
        if (!phrase && !strstr(line, write_error_names[error]))
            continue;
        bool about_folder = strstr(line, "mkdir") || strstr(line, "directory");
        *LIST_ADD(out) = (struct complaint){error, paths_in(line, phrase), about_folder};
        return;
    }
}

void complaints_find(const char *output, size_t size, complaint_list *out)
{
    char line[LONGEST_LINE + 1];
    for (size_t most = out->count + MOST_COMPLAINTS; size && out->count < most;) {
        const char *newline = memrchr(output, '\n', size);
        size_t start = newline ? (size_t)(newline + 1 - output) : 0;
        /* The error comes near the end of a line. */
        size_t length = size - start < LONGEST_LINE ? size - start : LONGEST_LINE;
        *(char *)mempcpy(line, output + size - length, length) = '\0';
        read_line(line, out);
        size = start ? start - 1 : 0;
    }
}
