#include "kernel/mount_table.h"

#include <stdlib.h>
#include <string.h>

#include "base/fd.h"

enum {
    MAX_TABLE_BYTES = 256 << 20
};

/* The kernel writes spaces, commas and backslashes as \ooo. */
static const char *unescape(char *text)
{
    char *to = text;
    for (const char *from = text; *from; to++) {
        bool escaped = from[0] == '\\' && strspn(from + 1, "01234567") >= 3;
        *to =
            (char)(escaped ? (from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0') : *from);
        from += escaped ? 4 : 1;
    }
    *to = '\0';
    return text;
}

static int parse_line(char *line, struct mount_entry *entry)
{
    /* id parent device root point flags [tags...] - type source options */
    char *tail = strstr(line, " - ");
    char *head[5];
    for (size_t i = 0; i < COUNT_OF(head); i++)
        head[i] = strsep(&line, " ");
    if (!tail || !line)
        return fail("cannot read the host's mount table");
    tail += strlen(" - ");
    const char *type = strsep(&tail, " ");
    strsep(&tail, " ");
    *entry = (struct mount_entry){strtoull(head[0], NULL, 10), head[2], unescape(head[3]),
                                  unescape(head[4]),           type,    tail ? tail : ""};
    return 0;
}

int mount_table_read(mount_table *out)
{
    static mount_table known;
    AUTO_BUFFER struct buffer text = {0};
    mount_table table = {0};
    if (!known.count && read_file(AT_FDCWD, "/proc/self/mountinfo", MAX_TABLE_BYTES, &text) < 0)
        return -1;
    for (char *rest = arena_copy(text.data, text.size); rest && *rest;)
        if (parse_line(strsep(&rest, "\n"), LIST_ADD(&table)) < 0)
            return -1;
    if (!known.count)
        known = table;
    *out = known;
    return 0;
}

const struct mount_entry *mount_table_find(mount_table table, uint64_t id)
{
    EACH(entry, table)
        if (entry->id == id)
            return entry;
    return NULL;
}

const char *mount_entry_option(const struct mount_entry *entry, const char *name)
{
    strings options = strings_split(entry->options, ",");
    const char *value = env_get(options, name);
    return value ? unescape(arena_text(value)) : NULL;
}
