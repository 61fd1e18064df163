/* Where a file really lies, seen through the host's bind mounts. */
#include <string.h>

#include "base/path.h"
#include "decide/host/answers.h"
#include "lib/kernel/mount_table.h"

static const char *after_folder(const char *path, const char *folder)
{
    return text_equal(folder, "/") ? path : path + strlen(folder);
}

/* The path through the mount that shows the most of the same filesystem. */
static const char *origin_of(const struct mount_entry *mount, const char *path)
{
    const char *inner =
        path_clean(arena_format("%s/%s", mount->root, after_folder(path, mount->point)));
    for (size_t size = 1;; size += 1 + strcspn(inner + size + 1, "/")) {
        const struct mount_entry *widest =
            mount_table_showing(mount->device, arena_copy(inner, size));
        if (widest)
            return path_clean(arena_format("%s/%s", widest->point, inner + size));
        if (!inner[size])
            return path;
    }
}

static void add_origins_below(const char *folder, strings *out)
{
    mount_entries below = mount_table_below(folder);
    EACH(entry, below) {
        bool of_kernel =
            TEXT_IS_ONE_OF((*entry)->type, "proc", "sysfs", "cgroup", "cgroup2", "devtmpfs");
        strings_add(out, of_kernel ? "/proc" : origin_of(*entry, (*entry)->point));
    }
}

int origins_find(const struct file_facts *file, bool below, strings *out)
{
    if (mount_table_read() < 0)
        return -1;
    const struct mount_entry *own = mount_table_find(file->mount_id);
    /* In a chroot the table lacks the mount that holds the root; nothing was bound there. */
    bool listed = own && path_within(file->path, own->point);
    strings_add(out, listed ? origin_of(own, file->path) : file->path);
    if (below)
        add_origins_below(file->path, out);
    return 0;
}
