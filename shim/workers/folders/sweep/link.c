#include "workers/folders/sweep/link.h"

#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/text.h"

enum {
    MAX_LINKS = 40, /* the kernel's limit; realpath() in some languages has none */
    OUTSIDE = -1,
    ANY_HEIGHT = INT_MAX / 2,
};

/* How far a link has been followed. A step that returns false has found it to be a trap. */
struct trail {
    const struct link_rules *rules;
    struct key_table *passed;
    int dir;    /* the last folder that exists */
    long depth; /* of `dir` below the shared folder, or OUTSIDE */
    /*
     * How many ".." would stay inside even if a later run put plain folders in place of the links
     * passed so far. That run would make no link, so its sweep would have nothing to replace.
     */
    long headroom;
    size_t beyond;     /* names taken past `dir`; they may be folders one day */
    struct stat end;   /* where the last step led; all zeros if nothing is there */
    const char *named; /* the target of the last link inside, if nothing follows that link */
    unsigned links, steps, max_steps;
};

const char *link_target(int dir, const char *name)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(dir, name, target, sizeof target);
    return size < 0 ? NULL : arena_copy(target, (size_t)size);
}

/* Takes `dir` as the folder reached. */
static bool arrive(struct trail *trail, int dir)
{
    close_fd(&trail->dir);
    trail->dir = dir;
    /* What is under /proc depends on who looks. */
    struct statfs filesystem;
    if (dir < 0 || fstat(dir, &trail->end) < 0 || fstatfs(dir, &filesystem) < 0 ||
        filesystem.f_type == PROC_SUPER_MAGIC)
        return false;
    if (same_inode(&trail->end, &trail->rules->top))
        trail->depth = trail->headroom = 0;
    return true;
}

static bool leave_for(struct trail *trail, const char *path)
{
    trail->depth = OUTSIDE;
    trail->headroom = ANY_HEIGHT;
    return arrive(trail, openat(trail->dir, path, O_PATH | O_CLOEXEC));
}

static bool step_up(struct trail *trail)
{
    if (trail->depth == 0 && !trail->beyond)
        return leave_for(trail, "..");
    if (trail->headroom-- == 0)
        return false;
    if (trail->beyond) {
        trail->end = (struct stat){0};
        return --trail->beyond || fstat(trail->dir, &trail->end) == 0;
    }
    trail->depth -= trail->depth != OUTSIDE;
    return arrive(trail, openat(trail->dir, "..", O_PATH | O_CLOEXEC));
}

static bool follow(struct trail *trail, const char *target, bool last);

/* NOLINTNEXTLINE(misc-no-recursion): MAX_LINKS bounds it */
static bool step_through(struct trail *trail, int link, bool last)
{
    if (trail->passed)
        table_add(trail->passed, table_key_of_inode(&trail->end));
    long as_folder = trail->depth == OUTSIDE ? ANY_HEIGHT : trail->headroom + 1;
    const char *target = link_target(link, "");
    if (!target || fstat(trail->dir, &trail->end) < 0 || !follow(trail, target, last))
        return false;
    if (trail->headroom > as_folder)
        trail->headroom = as_folder;
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool step_down(struct trail *trail, const char *name, bool last)
{
    trail->end = (struct stat){0};
    AUTO_CLOSE int next = -1;
    if (!trail->beyond) {
        next = openat(trail->dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (next < 0 ? errno != ENOENT : fstat(next, &trail->end) < 0)
            return false;
    }
    if (S_ISLNK(trail->end.st_mode))
        return step_through(trail, next, last);
    trail->headroom++;
    if (!S_ISDIR(trail->end.st_mode)) {
        trail->beyond++;
        return true;
    }
    trail->depth += trail->depth != OUTSIDE;
    return arrive(trail, take_fd(&next));
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static bool follow(struct trail *trail, const char *target, bool last)
{
    if (++trail->links > MAX_LINKS)
        return false;
    if (trail->depth != OUTSIDE)
        trail->named = last ? target : NULL;
    if (target[0] == '/' && !leave_for(trail, "/"))
        return false;
    strings names = strings_split(target, "/");
    if (names.count > trail->max_steps - trail->steps)
        return false;
    trail->steps += (unsigned)names.count;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (text_equal(name, "."))
            continue;
        if (!(text_equal(name, "..") ? step_up(trail)
                                     : step_down(trail, name, last && i + 1 == names.count)))
            return false;
    }
    return true;
}

static bool is_public_executable(const struct stat *file)
{
    return S_ISREG(file->st_mode) && (file->st_mode & S_IROTH) && (file->st_mode & S_IXOTH);
}

/* Whether anyone may pass through every folder from the root to the one reached. */
static bool anyone_can_reach(struct trail *trail)
{
    struct stat below;
    if (fstat(trail->dir, &trail->end) < 0)
        return false;
    do {
        below = trail->end;
        if (!(below.st_mode & S_IXOTH) || !leave_for(trail, ".."))
            return false;
    } while (!same_inode(&below, &trail->end));
    return true;
}

static bool image_has_executable(const struct link_rules *rules, const char *path)
{
    if (!rules->rootfs || !path || path[0] != '/' || strstr(path, "/../"))
        return false;
    AUTO_CLOSE int root = open(rules->rootfs, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int file = root < 0 ? -1 : open_in_root(root, path, O_PATH);
    struct stat status;
    /* The workload can make executables of its own in the scratch places. */
    return file >= 0 && fstat(file, &status) == 0 && is_public_executable(&status) &&
           changed_ns(&status) < rules->started_ns;
}

static bool ends_well(struct trail *trail)
{
    mode_t mode = trail->end.st_mode;
    if (S_ISCHR(mode) && trail->end.st_rdev == makedev(1, 3))
        return true; /* /dev/null; a reader of any other device would wait, or never reach the end
                      */
    if (trail->depth != OUTSIDE)
        return !S_ISFIFO(mode) && !S_ISCHR(mode) && !S_ISBLK(mode);
    if (!mode)
        return image_has_executable(trail->rules, trail->named);
    return is_public_executable(&trail->end) && anyone_can_reach(trail);
}

struct link_verdict link_judge(const struct link_rules *rules, const struct walk_entry *link,
                               const char *target, unsigned max_steps, struct key_table *passed)
{
    struct trail trail = {.rules = rules, .passed = passed, .dir = -1, .max_steps = max_steps};
    trail.depth = trail.headroom = (long)link->depth;
    bool followed =
        arrive(&trail, openat(link->dir, ".", O_PATH | O_CLOEXEC)) && follow(&trail, target, true);
    bool dangles = followed && !trail.end.st_mode;
    bool harmless = followed && ends_well(&trail);
    close_fd(&trail.dir);
    return (struct link_verdict){!harmless, dangles, trail.steps};
}
