#include "lib/kernel/mount_table.h"

#include <stdlib.h>
#include <string.h>

#include "base/fd.h"
#include "base/path.h"

enum {
    MAX_TABLE_BYTES = 256 << 20
};

typedef LIST(struct mount_entry) mount_table;
static mount_table table;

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

int mount_table_read(void)
{
    mount_table parsed = {0};
    if (table.count)
        return 0;
    char *rest = read_file_text(AT_FDCWD, "/proc/self/mountinfo", MAX_TABLE_BYTES);
    if (!rest)
        return -1;
    while (rest && *rest)
        if (parse_line(strsep(&rest, "\n"), LIST_ADD(&parsed)) < 0)
            return -1;
    table = parsed;
    return 0;
}

/* A host can have thousands of mounts and a config too, so the table is searched, not scanned. */
struct mount_view {
    int (*order)(const struct mount_entry *a, const struct mount_entry *b);
    mount_entries entries;
};

static int order_of_ids(const struct mount_entry *a, const struct mount_entry *b)
{
    return (a->id > b->id) - (a->id < b->id);
}

static int order_of_points(const struct mount_entry *a, const struct mount_entry *b)
{
    return strcmp(a->point, b->point);
}

/* Of the mounts of one folder, that with the shortest path comes first. */
static int order_of_folders(const struct mount_entry *a, const struct mount_entry *b)
{
    int order = strcmp(a->device, b->device);
    if (!order)
        order = strcmp(a->root, b->root);
    return order ? order : (int)strlen(a->point) - (int)strlen(b->point);
}

static struct mount_view by_id = {.order = order_of_ids};
static struct mount_view by_point = {.order = order_of_points};
static struct mount_view by_folder = {.order = order_of_folders};

static int compare(const void *left, const void *right, void *view)
{
    const struct mount_entry *a = *(const struct mount_entry *const *)left;
    const struct mount_entry *b = *(const struct mount_entry *const *)right;
    int order = ((const struct mount_view *)view)->order(a, b);
    return order ? order : (a > b) - (a < b);
}

/* The first entry that is not before `key`. A NULL follows the last. */
static const struct mount_entry **seek(struct mount_view *view, struct mount_entry key)
{
    static const struct mount_entry *none;
    if (!table.count)
        return &none;
    if (!view->entries.count) {
        EACH(entry, table)
            *LIST_ADD(&view->entries) = entry;
        qsort_r((void *)view->entries.items, table.count, sizeof(const struct mount_entry *),
                compare, view);
    }
    size_t from = 0;
    for (size_t to = table.count; from < to;) {
        size_t middle = (from + to) / 2;
        if (view->order(view->entries.items[middle], &key) < 0)
            from = middle + 1;
        else
            to = middle;
    }
    return view->entries.items + from;
}

void mount_table_forget(void)
{
    table = (mount_table){0};
    by_id.entries = by_point.entries = by_folder.entries = (mount_entries){0};
}

const struct mount_entry *mount_table_find(uint64_t id)
{
    const struct mount_entry *found = *seek(&by_id, (struct mount_entry){.id = id});
    return found && found->id == id ? found : NULL;
}

const struct mount_entry *mount_table_showing(const char *device, const char *root)
{
    const struct mount_entry *found =
        *seek(&by_folder, (struct mount_entry){.device = device, .root = root, .point = ""});
    return found && text_equal(found->device, device) && text_equal(found->root, root) ? found
                                                                                       : NULL;
}

mount_entries mount_table_below(const char *folder)
{
    mount_entries below = {0};
    struct mount_entry key = {.point = path_from(folder, "")};
    for (const struct mount_entry **next = seek(&by_point, key);
         *next && text_after((*next)->point, key.point); next++)
        if (!text_equal((*next)->point, folder))
            *LIST_ADD(&below) = *next;
    return below;
}

const char *mount_entry_option(const struct mount_entry *entry, const char *name)
{
    strings options = strings_split(entry->options, ",");
    const char *value = env_get(options, name);
    return value ? unescape(arena_text(value)) : NULL;
}
