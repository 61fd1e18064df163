#include "base/walk.h"

#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"

enum {
    LISTING_BYTES = 32 << 10,
    NEAR_LEVELS = 16, /* this many of the nearest ancestors always stay open */
};

/* One folder on the way from the top to the one being read. */
struct level {
    int fd;            /* -1 while closed to save descriptors */
    size_t path_size;  /* of its path, with the slash that ends it */
    size_t waiting_at; /* where its subfolders begin in `waiting` */
};

struct walk {
    unsigned flags;
    enum walk_next (*visit)(void *owner, const struct walk_entry *);
    void *owner;
    bool first; /* no entry of the deepest level has been visited yet */
    struct buffer levels, path, listing;
    struct buffer waiting; /* a stack of names of folders to enter, each ending in a NUL */
};

static size_t level_count(const struct walk *walk)
{
    return walk->levels.size / sizeof(struct level);
}

static struct level *level_at(const struct walk *walk, size_t depth)
{
    return (struct level *)walk->levels.data + depth;
}

static int fail_at_path(const struct walk *walk)
{
    return fail_errno("read the folder %.200s", walk->path.size ? walk->path.data : ".");
}

/* Whether the last call failed only because the entry is no longer there, or is not to be read. */
static bool may_pass_over(const struct walk *walk)
{
    if (errno == EACCES || errno == EPERM)
        return walk->flags & WALK_SKIP_FORBIDDEN;
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP || errno == EXDEV ||
           errno == ESTALE;
}

static int open_subfolder(const struct walk *walk, int dir, const char *name)
{
    uint64_t resolve = walk->flags & WALK_CROSS_MOUNTS ? 0 : RESOLVE_NO_XDEV;
    return open_resolved(dir, name, O_RDONLY | O_DIRECTORY, 0, resolve | RESOLVE_NO_SYMLINKS);
}

/*
 * Keeps ancestors open at distances that double, so that the way back costs O(log depth) for each
 * level. Climbing by ".." could lead out of the tree, and costs O(depth) a step in a bind mount.
 */
static void close_distant(struct walk *walk, size_t depth)
{
    for (size_t step = 1; NEAR_LEVELS + 2 * step < depth; step *= 2) {
        size_t distant = depth - NEAR_LEVELS - 2 * step;
        if ((distant & -distant) == step)
            close_fd(&level_at(walk, distant)->fd);
    }
}

/* Opens the deepest level again, from the nearest ancestor that is open. Sets errno only. */
static int reopen_deepest(struct walk *walk)
{
    size_t deepest = level_count(walk) - 1, depth = deepest;
    while (level_at(walk, depth)->fd < 0)
        depth--;
    while (depth < deepest) {
        struct level *parent = level_at(walk, depth++), *child = parent + 1;
        char *slash = walk->path.data + child->path_size - 1;
        *slash = '\0';
        child->fd = open_subfolder(walk, parent->fd, walk->path.data + parent->path_size);
        *slash = '/';
        if (child->fd < 0)
            return -1;
        close_distant(walk, depth);
    }
    return level_at(walk, deepest)->fd;
}

static int visit_entry(struct walk *walk, const struct level *level, const struct dirent64 *found)
{
    const char *name = found->d_name;
    if (!strcmp(name, ".") || !strcmp(name, ".."))
        return 0;
    buffer_resize(&walk->path, level->path_size);
    buffer_add_text(&walk->path, name);
    struct walk_entry entry = {level->fd,     name,           walk->path.data,
                               found->d_type, found->d_ino,   level_count(walk) - 1,
                               walk->first,   walk->path.size};
    if (entry.type == DT_UNKNOWN) {
        struct stat status;
        if (fstatat(level->fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            return may_pass_over(walk) ? 0 : fail_at_path(walk);
        entry.type = IFTODT(status.st_mode);
    }
    enum walk_next next = walk->visit(walk->owner, &entry);
    walk->first = false;
    if (next == WALK_ENTER && entry.type == DT_DIR)
        buffer_add(&walk->waiting, name, strlen(name) + 1);
    return next == WALK_FAIL ? -1 : 0;
}

/* Takes `fd` as the deepest level, and visits its entries. */
static int enter(struct walk *walk, int fd)
{
    struct level level = {fd, walk->path.size, walk->waiting.size};
    buffer_add(&walk->levels, &level, sizeof level);
    close_distant(walk, level_count(walk) - 1);
    walk->first = true;
    char *listing = buffer_reserve(&walk->listing, LISTING_BYTES);
    ssize_t size;
    while ((size = getdents64(fd, listing, LISTING_BYTES)) > 0) {
        for (ssize_t at = 0; at < size;) {
            const struct dirent64 *found = (const struct dirent64 *)(listing + at);
            at += found->d_reclen;
            if (visit_entry(walk, &level, found) < 0)
                return -1;
        }
    }
    return size == 0 || may_pass_over(walk) ? 0 : fail_at_path(walk);
}

static void leave(struct walk *walk)
{
    struct level *level = level_at(walk, level_count(walk) - 1);
    close_fd(&level->fd);
    buffer_resize(&walk->waiting, level->waiting_at);
    buffer_resize(&walk->levels, walk->levels.size - sizeof *level);
}

/* Enters the next subfolder of the deepest level, or leaves that level if it has no more. */
static int advance(struct walk *walk)
{
    const struct level *level = level_at(walk, level_count(walk) - 1);
    if (walk->waiting.size == level->waiting_at) {
        leave(walk);
        return 0;
    }
    int dir = reopen_deepest(walk);
    if (dir < 0) {
        leave(walk);
        return may_pass_over(walk) ? 0 : fail_at_path(walk);
    }
    size_t name_at = walk->waiting.size - 1;
    while (name_at > 0 && walk->waiting.data[name_at - 1])
        name_at--;
    buffer_resize(&walk->path, level->path_size);
    buffer_add_text(&walk->path, walk->waiting.data + name_at);
    buffer_resize(&walk->waiting, name_at);

    int fd = open_subfolder(walk, dir, walk->path.data + level->path_size);
    if (fd < 0)
        return may_pass_over(walk) ? 0 : fail_at_path(walk);
    buffer_add_text(&walk->path, "/");
    return enter(walk, fd);
}

int walk_tree(int top, unsigned flags,
              enum walk_next (*visit)(void *owner, const struct walk_entry *), void *owner)
{
    struct walk walk = {.flags = flags, .visit = visit, .owner = owner};
    int fd = openat(top, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno != ENOTDIR && may_pass_over(&walk) ? 0 : fail_at_path(&walk);
    int result = enter(&walk, fd);
    while (result == 0 && level_count(&walk))
        result = advance(&walk);
    while (level_count(&walk))
        leave(&walk);
    buffer_free(&walk.levels);
    buffer_free(&walk.path);
    buffer_free(&walk.listing);
    buffer_free(&walk.waiting);
    return result;
}
