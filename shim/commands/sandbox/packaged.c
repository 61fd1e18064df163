#include "commands/sandbox/packaged.h"

#include <string.h>

#include "base/digest.h"
#include "base/fd.h"
#include "base/text.h"

enum {
    MAX_RECORDS_BYTES = 64 << 20,
    MD5_DIGITS = 32,
};

static uint64_t key_of(const char *text)
{
    return table_key(0, text, strlen(text));
}

static void add(struct key_table *packaged, const char *path, const char *md5)
{
    if (path && md5 && strlen(md5) == MD5_DIGITS)
        *table_add(packaged, key_of(path)) = key_of(md5);
}

/* A package's "Conffiles:" are followed by lines of " PATH MD5", and sometimes a flag. */
static void read_dpkg(struct key_table *packaged, char *text)
{
    bool listing = false;
    for (char *line; (line = strsep(&text, "\n"));) {
        if (*line != ' ')
            listing = text_equal(line, "Conffiles:");
        else if (listing && *++line) {
            const char *path = strsep(&line, " ");
            add(packaged, path, strsep(&line, " "));
        }
    }
}

/* Each line is "MD5  PATH". */
static void read_ucf(struct key_table *packaged, char *text)
{
    for (char *line; (line = strsep(&text, "\n"));) {
        const char *md5 = strsep(&line, " ");
        add(packaged, line ? line + strspn(line, " ") : NULL, md5);
    }
}

struct key_table packaged_read(void)
{
    struct key_table packaged = {0};
    AUTO_BUFFER struct buffer dpkg = {0};
    AUTO_BUFFER struct buffer ucf = {0};
    if (read_file(AT_FDCWD, DPKG_RECORDS, MAX_RECORDS_BYTES, &dpkg) == 0 && dpkg.size)
        read_dpkg(&packaged, dpkg.data);
    if (read_file(AT_FDCWD, UCF_RECORDS, MAX_RECORDS_BYTES, &ucf) == 0 && ucf.size)
        read_ucf(&packaged, ucf.data);
    return packaged;
}

bool packaged_has(const struct key_table *packaged, const char *path)
{
    return table_find(packaged, key_of(path));
}

bool packaged_is_unchanged(const struct key_table *packaged, const char *path,
                           const struct buffer *content)
{
    const uint64_t *recorded = table_find(packaged, key_of(path));
    return recorded && *recorded == key_of(digest_md5_of(content->data, content->size).hex);
}
