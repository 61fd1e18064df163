#include "host/origins.h"

#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "kernel/mount_table.h"

/* A host can have thousands of mounts and a config too, so the table is searched, not scanned. */
struct view {
    int (*order)(const struct mount_entry *a, const struct mount_entry *b);
    LIST(const struct mount_entry *) entries;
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

static struct view by_id = {.order = order_of_ids};
static struct view by_point = {.order = order_of_points};
static struct view by_folder = {.order = order_of_folders};

static int compare(const void *left, const void *right, void *view)
{
    const struct mount_entry *a = *(const struct mount_entry *const *)left;
    const struct mount_entry *b = *(const struct mount_entry *const *)right;
    int order = ((const struct view *)view)->order(a, b);
    return order ? order : (a > b) - (a < b);
}

/* The first entry that is not before `key`. A NULL follows the last. */
static const struct mount_entry **seek(struct view *view, mount_table table, struct mount_entry key)
{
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

static const char *after_folder(const char *path, const char *folder)
{
    return text_equal(folder, "/") ? path : path + strlen(folder);
}

/* The path through the mount that shows the most of the same filesystem. */
static const char *origin_of(mount_table table, const struct mount_entry *mount, const char *path)
{
    const char *inner =
        path_clean(arena_format("%s/%s", mount->root, after_folder(path, mount->point)));
    for (size_t size = 1;; size += 1 + strcspn(inner + size + 1, "/")) {
        struct mount_entry key = {
            .device = mount->device, .root = arena_copy(inner, size), .point = ""};
        const struct mount_entry *widest = *seek(&by_folder, table, key);
        if (widest && text_equal(widest->device, key.device) && text_equal(widest->root, key.root))
            return path_clean(arena_format("%s/%s", widest->point, inner + size));
        if (!inner[size])
            return path;
    }
}

static void add_origins_below(mount_table table, const char *folder, strings *out)
{
    struct mount_entry key = {.point = path_from(folder, "")};
    for (const struct mount_entry **next = seek(&by_point, table, key);
         *next && text_after((*next)->point, key.point); next++) {
        const struct mount_entry *entry = *next;
        if (TEXT_IS_ONE_OF(entry->type, "proc", "sysfs", "cgroup", "cgroup2", "devtmpfs"))
            strings_add(out, "/proc");
        else if (!text_equal(entry->point, folder))
            strings_add(out, origin_of(table, entry, entry->point));
    }
}

int origins_find(const struct file_facts *file, bool below, strings *out)
{
    mount_table table;
    if (mount_table_read(&table) < 0)
        return -1;
    const struct mount_entry *own =
        table.count ? *seek(&by_id, table, (struct mount_entry){.id = file->mount_id}) : NULL;
    /* In a chroot the table lacks the mount that holds the root; nothing was bound there. */
    bool listed = own && own->id == file->mount_id && path_within(file->path, own->point);
    strings_add(out, listed ? origin_of(table, own, file->path) : file->path);
    if (below && table.count)
        add_origins_below(table, file->path, out);
    return 0;
}
