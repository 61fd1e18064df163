#include "workers/folders/meter/census.h"

#include <limits.h>
#include <linux/fs.h>
#include <linux/kcmp.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/walk.h"
#include "workers/folders/inode.h"

enum {
    FILES_PER_PAUSE = 256
};

static int examine(int dir, const char *name, int flags, struct statx *file)
{
    return statx(dir, name, flags | AT_STATX_DONT_SYNC | AT_NO_AUTOMOUNT, ACCOUNT_STATX_MASK, file);
}

static bool is_over(const struct census *census)
{
    return census->account.certain > census->setup.limit;
}

static const struct metered_place *place_of(const struct census *census, const struct statx *file)
{
    EACH(place, census->places)
        if (place->mount == file->stx_mnt_id)
            return place;
    return NULL;
}

unsigned census_evidence(const struct census *census, const struct statx *file)
{
    const struct metered_place *place = place_of(census, file);
    return place && place->witnessed ? ACCOUNT_WITNESSED : 0;
}

static enum walk_next note(struct census *census, const struct statx *file, unsigned evidence)
{
    account_note(&census->account, file, evidence | census_evidence(census, file) | ACCOUNT_FOUND);
    if (++census->files % FILES_PER_PAUSE == 0)
        census->pause(census);
    return is_over(census) ? WALK_FAIL : WALK_ENTER;
}

static uint32_t quota_project(int place)
{
    struct fsxattr attributes;
    AUTO_CLOSE int folder = openat(place, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder < 0 || ioctl(folder, FS_IOC_FSGETXATTR, &attributes) < 0 ? 0
                                                                           : attributes.fsx_projid;
}

static void add_filesystem(struct census *census, int fd, const struct statx *top)
{
    struct statfs space = {0};
    fstatfs(fd, &space);
    struct metered_filesystem found = {.fd = fd,
                                       .device = makedev(top->stx_dev_major, top->stx_dev_minor),
                                       .project = quota_project(fd),
                                       .blocks = space.f_blocks};
    EACH(known, census->filesystems)
        if (known->device == found.device && known->project == found.project &&
            known->blocks == found.blocks)
            return;
    *LIST_ADD(&census->filesystems) = found;
}

struct descriptor_name number_of(int fd)
{
    struct descriptor_name name;
    snprintf(name.text, sizeof name.text, "%d", fd);
    return name;
}

static bool mark_mount(const struct census *census, unsigned action, uint64_t events, int fd)
{
    return fanotify_mark(census->group, action | FAN_MARK_MOUNT, events, census->own_fds,
                         number_of(fd).text) == 0;
}

struct metered_place *census_add_place(struct census *census, int fd, struct statx *top)
{
    if (fd < 0 || examine(fd, "", AT_EMPTY_PATH, top) < 0) {
        close_fd(&fd);
        return NULL;
    }
    if (census->group >= 0 && !mark_mount(census, FAN_MARK_ADD, FAN_MODIFY | FAN_CLOSE_WRITE, fd))
        close_fd(&census->group);
    census->account.blind |= census->group < 0;
    add_filesystem(census, fd, top);
    struct metered_place *place = LIST_ADD(&census->places);
    *place = (struct metered_place){.fd = fd, .mount = top->stx_mnt_id};
    return place;
}

bool census_report_opens(const struct census *census, bool wanted)
{
    bool done = true;
    EACH(place, census->places)
        done &= mark_mount(census, wanted ? FAN_MARK_ADD : FAN_MARK_REMOVE, FAN_OPEN, place->fd);
    return done;
}

/* A writable mount inside a place is one too, unless it is memory. */
static void add_inner_mount(struct census *census, size_t index, const struct walk_entry *entry)
{
    AUTO_CLOSE int fd = openat(entry->dir, entry->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct statfs inner, outer;
    struct statx top;
    if (fd < 0 || fstatfs(fd, &inner) < 0 || fstatfs(entry->dir, &outer) < 0 ||
        (inner.f_flags & ST_RDONLY) || (inner.f_type == TMPFS_MAGIC && outer.f_type != TMPFS_MAGIC))
        return;
    struct metered_place *place = census_add_place(census, take_fd(&fd), &top);
    if (!place)
        return;
    /* It was used before it was found, so only a watch that was there already has counted. */
    const struct metered_place *around = &census->places.items[index];
    place->witnessed = around->witnessed && !memcmp(&inner.f_fsid, &outer.f_fsid, sizeof(fsid_t));
    place->unwatched = true;
}

struct place_walk {
    struct census *census;
    size_t index;
    struct metered_place place;
};

static enum walk_next visit_place(void *owner, const struct walk_entry *entry)
{
    const mode_t readable = S_IRUSR | S_IXUSR;
    const struct place_walk *walk = owner;
    struct census *census = walk->census;
    struct statx file;
    if (examine(entry->dir, entry->name, AT_SYMLINK_NOFOLLOW, &file) < 0)
        return WALK_ENTER;
    if (file.stx_mnt_id != walk->place.mount) {
        if (!place_of(census, &file))
            add_inner_mount(census, walk->index, entry);
        return WALK_SKIP;
    }
    bool changed = timestamp_ns(file.stx_ctime) >= census->account.started_ns;
    if (changed && S_ISDIR(file.stx_mode) && (file.stx_mode & readable) != readable &&
        !census->has_root)
        census->saw_hiding_place = true;
    return note(census, &file,
                changed && walk->place.unwatched && S_ISREG(file.stx_mode) ? ACCOUNT_WRITTEN : 0);
}

static int walk_place(struct census *census, size_t index)
{
    struct place_walk walk = {census, index, census->places.items[index]};
    census->places.items[index].unwatched = false;
    struct statx top;
    if (examine(walk.place.fd, "", AT_EMPTY_PATH, &top) < 0)
        return errno == ESTALE || errno == ENOENT ? 0 : fail_errno("examine a writable mount");
    note(census, &top, 0);
    return S_ISDIR(top.stx_mode) ? walk_tree(walk.place.fd, WALK_SKIP_FORBIDDEN, visit_place, &walk)
                                 : 0;
}

/* The layer's own folder lists only what was added, but a file's identity is the merged view's. */
struct layer_walk {
    struct census *census;
    int merged;
};

static enum walk_next visit_layer(void *owner, const struct walk_entry *entry)
{
    struct layer_walk *walk = owner;
    if (entry->first) {
        close_fd(&walk->merged);
        int size = (int)(entry->path_size - strlen(entry->name));
        char path[PATH_MAX];
        if (entry->path_size + 2 < sizeof path) {
            snprintf(path, sizeof path, "./%.*s", size, entry->path);
            walk->merged =
                open_resolved(walk->census->merged, path, O_PATH, 0, RESOLVE_NO_SYMLINKS);
        }
    }
    /* A path too long to look up is the sandbox's work. */
    bool deep = walk->merged < 0 && entry->path_size + 2 + NAME_MAX >= PATH_MAX;
    struct statx file;
    if (examine(deep ? entry->dir : walk->merged, entry->name, AT_SYMLINK_NOFOLLOW, &file) < 0)
        return WALK_ENTER;
    return note(walk->census, &file, deep && S_ISREG(file.stx_mode) ? ACCOUNT_WRITTEN : 0);
}

static int walk_layer(struct census *census)
{
    struct layer_walk walk = {census, -1};
    int result = walk_tree(census->upper, WALK_SKIP_FORBIDDEN, visit_layer, &walk);
    close_fd(&walk.merged);
    return result;
}

bool carries_descriptors(int descriptors, const char *number)
{
    AUTO_BUFFER struct buffer info = {0};
    char path[NAME_MAX + sizeof "../fdinfo/"];
    snprintf(path, sizeof path, "../fdinfo/%s", number);
    return read_file(descriptors, path, 4096, &info) == 0 && strstr(info.data, "scm_fds: ") &&
           !strstr(info.data, "scm_fds: 0");
}

/* `link` is in /proc, and its own mode tells whether the file is open for writing. */
static int note_held(struct census *census, int dir, const char *link, bool can_write)
{
    struct statx file;
    struct stat mode;
    if (examine(dir, link, 0, &file) < 0)
        return -1;
    if (S_ISSOCK(file.stx_mode) && carries_descriptors(dir, link))
        census->saw_hiding_place = true;
    if (!S_ISREG(file.stx_mode) || !place_of(census, &file))
        return 0;
    bool writes = can_write && fstatat(dir, link, &mode, AT_SYMLINK_NOFOLLOW) == 0 &&
                  (mode.st_mode & S_IWUSR);
    /* Nothing is reported of a file that is written only through a mapping. */
    if (writes && file.stx_nlink && file.stx_size > census->setup.limit / LARGE_FILES_MAX)
        large_files_add(&census->large, dir, link);
    census->saw_open_holes |= writes && file.stx_size > file.stx_blocks * 512;
    note(census, &file, writes ? ACCOUNT_WRITTEN : 0);
    return 0;
}

static enum walk_next visit_descriptor(void *owner, const struct walk_entry *entry)
{
    note_held(owner, entry->dir, entry->name, true);
    return WALK_SKIP;
}

/* A line is "START-END rw-s OFFSET MAJOR:MINOR INODE PATH". */
static void note_mapping(struct census *census, int process, const char *line)
{
    char *at, link[64];
    unsigned long start = strtoul(line, &at, 16), end = strtoul(at + 1, &at, 16);
    if (strlen(at) < sizeof " rw-s 0 0:0 0")
        return;
    bool shared = at[4] == 's';
    if (!shared && !text_ends_with(line, " (deleted)\n"))
        return;
    snprintf(link, sizeof link, "map_files/%lx-%lx", start, end);
    if (note_held(census, process, link, shared) == 0 || errno != EPERM)
        return;
    /* Only root may follow that link. */
    (void)strtoul(at + 5, &at, 16);
    unsigned long major = strtoul(at, &at, 16), minor = strtoul(at + 1, &at, 16);
    account_keep(&census->account, makedev(major, minor), strtoul(at, NULL, 10));
}

/* Whatever fails here does so because the thread has ended. */
static void scan_thread(struct census *census, const char *folder)
{
    AUTO_CLOSE int process = open(folder, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int descriptors = openat(process, "fd", O_PATH | O_CLOEXEC);
    if (descriptors >= 0)
        walk_tree(descriptors, WALK_SKIP_FORBIDDEN, visit_descriptor, census);
    FILE *maps = fopen(path_from(folder, "maps"), "re");
    if (!maps)
        return;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;)
        note_mapping(census, process, line);
    free(line);
    fclose(maps);
}

struct thread_scan {
    LIST(pid_t) threads;
};

static enum walk_next visit_thread(void *owner, const struct walk_entry *entry)
{
    *LIST_ADD(&((struct thread_scan *)owner)->threads) = (pid_t)strtol(entry->name, NULL, 10);
    return WALK_SKIP;
}

/* Threads nearly always share one table of descriptors, but they need not. */
static int strike_out_sharers(void *owner)
{
    pid_t last = 0;
    EACH(thread, ((struct thread_scan *)owner)->threads)
        if (last && syscall(SYS_kcmp, last, *thread, KCMP_FILES, 0, 0) == 0)
            *thread = 0;
        else
            last = *thread;
    return 0;
}

void census_scan_processes(struct census *census)
{
    struct arena_mark mark = arena_mark();
    strings folders = census->setup.processes ? census->setup.processes() : (strings){0};
    for (size_t i = 0; i < folders.count && !is_over(census); i++) {
        AUTO_CLOSE int tasks = open(path_from(folders.items[i], "task"), O_PATH | O_CLOEXEC);
        struct thread_scan scan = {0};
        if (tasks >= 0)
            walk_tree(tasks, WALK_SKIP_FORBIDDEN, visit_thread, &scan);
        /* The numbers in the sandbox's /proc hold only in its PID namespace. */
        if (scan.threads.count > 1)
            witness_call_inside(&census->witness, strike_out_sharers, &scan);
        EACH(thread, scan.threads)
            if (*thread)
                scan_thread(census, arena_format("/proc/%d", *thread));
    }
    arena_release(mark);
}

int census_take(struct census *census)
{
    bool layer = false;
    int result = 0;
    census->saw_hiding_place = census->saw_open_holes = false;
    for (size_t i = 0; i < census->places.count && result == 0; i++) { /* the list may grow */
        if (census->places.items[i].on_layer)
            layer = true;
        else
            result = walk_place(census, i);
    }
    if (result == 0 && layer)
        result = walk_layer(census);
    /* Last, so that a write still under way when its file was found is not taken for another's. */
    if (result == 0)
        census_scan_processes(census);
    return is_over(census) ? 0 : result;
}
