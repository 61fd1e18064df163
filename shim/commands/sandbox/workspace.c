#include "commands/sandbox/workspace.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "base/walk.h"
#include "commands/sandbox/view.h"
#include "lib/kernel/image.h"
#include "monitor/rights.h"
#include "workers/folders/sweep/remedies.h"

enum {
    NS_PER_SECOND = 1000000000,
    LONGEST_TICK_US = 10000,
    TICK_POLL_US = 250,
    /* Guards make mount points of some folders in a share. */
    WALK_FLAGS = WALK_SKIP_FORBIDDEN | WALK_CROSS_MOUNTS,
};

static int64_t ns_between(struct timespec from, struct timespec to)
{
    int64_t seconds = (int64_t)((uint64_t)to.tv_sec - (uint64_t)from.tv_sec);
    if (seconds > 1 || seconds < -1)
        return seconds < 0 ? -NS_PER_SECOND : NS_PER_SECOND;
    return seconds * NS_PER_SECOND + to.tv_nsec - from.tv_nsec;
}

void workspace_begin(const struct job *job, struct workspace *out)
{
    *out = (struct workspace){.job = job};
    clock_gettime(CLOCK_REALTIME, &out->since);
}

/* Files are stamped by a clock that lags by up to a tick. The launch has usually outlasted that. */
static void await_file_clock(struct timespec since)
{
    struct timespec now;
    for (int waited = 0; waited <= 2 * LONGEST_TICK_US; waited += TICK_POLL_US) {
        if (clock_gettime(CLOCK_REALTIME_COARSE, &now) < 0 || ns_between(since, now) > 0)
            return;
        usleep(TICK_POLL_US);
    }
}

static int give(const struct plan *plan, int fd)
{
    return fchownat(fd, "", plan->main.host_uid, plan->main.host_gid, AT_EMPTY_PATH);
}

static int make_parents(const struct plan *plan, int top, const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        AUTO_CLOSE int folder =
            image_make(top, path_from("/", arena_copy(path, (size_t)(slash - path))), S_IFDIR);
        if (folder < 0 || give(plan, folder) < 0)
            return -1;
    }
    return 0;
}

static int place_file(const struct workspace *workspace, const struct plan *plan, int top,
                      const struct job_file *file)
{
    if (make_parents(plan, top, file->path) < 0)
        return -1;
    AUTO_CLOSE int fd =
        open_resolved(top, file->path, O_WRONLY | O_CREAT | O_EXCL, file->executable ? 0755 : 0644,
                      RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
    if (fd < 0 || write_all(fd, file->content.data, file->content.size) < 0 || give(plan, fd) < 0)
        return -1;
    return futimens(fd, (const struct timespec[]){workspace->since, workspace->since});
}

static int furnish(const void *owner, const struct plan *plan, int root)
{
    const struct workspace *workspace = owner;
    AUTO_CLOSE int top = open_in_root(root, WORKSPACE, O_PATH | O_DIRECTORY);
    AUTO_CLOSE int handed = top < 0 ? -1 : fcntl(root, F_DUPFD_CLOEXEC, 0);
    if (handed < 0)
        return fail_errno("open the workspace");
    EACH(file, workspace->job->files)
        if (place_file(workspace, plan, top, file) < 0)
            return fail_errno("put %s in the workspace", file->path);
    if (workspace->job->workspaces.count)
        await_file_clock(workspace->since);
    return take_fd(&handed);
}

struct furnisher workspace_furnisher(const struct workspace *workspace)
{
    return (struct furnisher){furnish, workspace};
}

/* The folder that holds the entry. The key is 0 if it cannot be examined. */
static uint64_t folder_key(const struct walk_entry *entry, struct stat *folder)
{
    return fstat(entry->dir, folder) < 0 ? 0
                                         : table_key(table_key_of_inode(folder), entry->path,
                                                     entry->path_size - strlen(entry->name));
}

static enum walk_next note_folder(void *folders, const struct walk_entry *entry)
{
    uint64_t key = entry->first ? folder_key(entry, &(struct stat){0}) : 0;
    if (key)
        table_add(folders, key);
    return entry->path_size < PATH_MAX ? WALK_ENTER : WALK_SKIP;
}

int workspace_open(struct workspace *workspace, const struct plan *plan, int root)
{
    const struct launch_process *process = workspace->process = &plan->main;
    workspace->passed_over = STRINGS(process->process.cwd);
    EACH(mount, plan->request.spec->mounts)
        if (mount->kind == MOUNT_BIND && !mount->host_view)
            strings_add(&workspace->passed_over, mount->destination);
    *LIST_ADD(&workspace->places) = (struct searched){-1, process->process.cwd, true};
    strings shared = view_shared_folders(workspace->job->workspaces);
    EACH(path, shared)
        if (!text_equal(*path, view_real_or_plain(workspace->job->workspaces.items[0])))
            *LIST_ADD(&workspace->places) = (struct searched){-1, *path, false};
    EACH(place, workspace->places)
        if ((place->top = open_in_root(root, place->inside, O_PATH | O_DIRECTORY)) < 0)
            return fail_errno("open %s", place->inside);
    if (!shared.count)
        return 0;
    /* A folder that this misses has its files listed once too often, and none is left out. */
    if (rights_assume(process) == 0)
        EACH(place, workspace->places)
            walk_tree(place->top, WALK_FLAGS, note_folder, &workspace->folders);
    rights_restore();
    return 0;
}

void workspace_close(struct workspace *workspace)
{
    EACH(place, workspace->places)
        close_fd(&place->top);
    table_free(&workspace->folders);
}

struct file_collector {
    const struct workspace *workspace;
    const struct searched *place;
    struct produce *out;
    size_t wanted, others; /* counted apart, so that clutter cannot push out a wanted file */
    uint64_t room;
    size_t moved_depth; /* of the outermost folder on the way here that has a new path, or 0 */
};

/* No workload can set a ctime. Some filesystems keep only its seconds. */
static bool has_changed(const struct workspace *workspace, const struct stat *file)
{
    return file->st_ctim.tv_nsec ? ns_between(workspace->since, file->st_ctim) > 0
                                 : file->st_ctim.tv_sec >= workspace->since.tv_sec;
}

/* Renaming a folder gives new paths to all the files in it, and changes none of their times. */
static void notice_move(struct file_collector *collector, const struct walk_entry *entry)
{
    const struct workspace *workspace = collector->workspace;
    struct stat folder;
    if (collector->moved_depth && collector->moved_depth < entry->depth)
        return;
    uint64_t key = folder_key(entry, &folder);
    bool moved = !key || (has_changed(workspace, &folder) && !table_find(&workspace->folders, key));
    collector->moved_depth = moved ? entry->depth : 0;
}

static bool has_content(const struct walk_entry *entry, struct bytes content)
{
    struct stat file;
    AUTO_BUFFER struct buffer found = {0};
    AUTO_CLOSE int fd = image_open_file(entry->dir, entry->name, &file);
    return fd >= 0 && read_all(fd, content.size, &found) == 0 && found.size == content.size &&
           (!found.size || !memcmp(found.data, content.data, found.size));
}

static bool was_produced(const struct file_collector *collector, const struct walk_entry *entry,
                         const struct stat *file)
{
    const struct workspace *workspace = collector->workspace;
    if (workspace->job->workspaces.count)
        return collector->moved_depth || has_changed(workspace, file);
    /* One in memory began with the job's files alone, and they were given this mtime. */
    if (ns_between(workspace->since, file->st_mtim) == 0)
        EACH(given, workspace->job->files)
            if (text_equal(given->path, entry->path))
                return !has_content(entry, given->content);
    return true;
}

/* A read-only input holds nothing of the run's, and the working directory is searched apart. */
static bool is_passed_over(const struct file_collector *collector, const struct walk_entry *entry)
{
    EACH(path, collector->workspace->passed_over) {
        const char *rest = text_after(*path, collector->place->inside);
        if (rest && *rest == '/' && text_equal(rest + 1, entry->path))
            return true;
    }
    return false;
}

static bool is_wanted(const struct job *job, const char *path)
{
    EACH(pattern, job->outputs)
        if (text_equal(*pattern, path) || fnmatch(*pattern, path, FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

static void read_content(struct file_collector *collector, int found, struct produced_file *file)
{
    AUTO_BUFFER struct buffer content = {0};
    if (file->size > collector->room) {
        file->problem = arena_format("past the %s that keep_files allows",
                                     format_size(collector->workspace->job->keep_files));
        return;
    }
    AUTO_CLOSE int fd = image_read_found(found, &(struct stat){0});
    if ((fd < 0 ? fail_errno("open") : read_all(fd, collector->room, &content)) < 0) {
        file->problem = arena_text(error_text());
        return;
    }
    file->content = (struct bytes){arena_copy(content.data, content.size), content.size};
    file->size = content.size;
    collector->room -= content.size;
}

/* The sweep leaves such a file in place of a link or FIFO. Its text is no output of the job's. */
static bool is_placeholder(const struct walk_entry *entry)
{
    char start[sizeof LINK_PLACEHOLDER] = "";
    AUTO_CLOSE int fd = image_open_file(entry->dir, entry->name, &(struct stat){0});
    return fd >= 0 && read(fd, start, sizeof start - 1) > 0 &&
           TEXT_IS_ONE_OF(start, LINK_PLACEHOLDER, FIFO_PLACEHOLDER);
}

/* The workload can close a folder to us. */
static bool hides_produce(const struct file_collector *collector, const struct walk_entry *folder)
{
    struct stat status;
    return faccessat(folder->dir, folder->name, R_OK | X_OK, AT_EACCESS) < 0 &&
           fstatat(folder->dir, folder->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           was_produced(collector, folder, &status);
}

static enum walk_next collect_entry(void *owner, const struct walk_entry *entry)
{
    struct file_collector *collector = owner;
    struct produce *out = collector->out;
    if (entry->first && collector->workspace->job->workspaces.count)
        notice_move(collector, entry);
    if (is_passed_over(collector, entry))
        return WALK_SKIP;
    if (entry->path_size >= PATH_MAX ||
        (entry->type == DT_DIR && hides_produce(collector, entry))) {
        out->truncated = true;
        return WALK_SKIP;
    }
    if (entry->type != DT_REG)
        return WALK_ENTER;

    bool wanted = collector->place->first && is_wanted(collector->workspace->job, entry->path);
    size_t *count = wanted ? &collector->wanted : &collector->others;
    struct stat status;
    if (*count == JOB_MAX_FILES && out->truncated)
        return WALK_SKIP;
    AUTO_CLOSE int found = wanted ? image_open(entry->dir, entry->name, O_PATH | O_NOFOLLOW) : -1;
    if ((wanted ? fstat(found, &status)
                : fstatat(entry->dir, entry->name, &status, AT_SYMLINK_NOFOLLOW)) < 0 ||
        !S_ISREG(status.st_mode) || !(wanted || was_produced(collector, entry, &status)))
        return WALK_SKIP;
    if (*count == JOB_MAX_FILES) {
        out->truncated = true;
        return WALK_SKIP;
    }
    ++*count;
    struct produced_file *file = LIST_ADD(&out->files);
    file->path = collector->place->first ? arena_text(entry->path)
                                         : path_from(collector->place->inside, entry->path);
    file->size = (uint64_t)status.st_size;
    if (collector->workspace->job->workspaces.count && is_placeholder(entry))
        file->problem = "a placeholder for a link or FIFO that was made harmless";
    else if (wanted)
        read_content(collector, found, file);
    out->truncated |= wanted && file->problem;
    return WALK_SKIP;
}

static int by_path(const void *left, const void *right)
{
    return strcmp(((const struct produced_file *)left)->path,
                  ((const struct produced_file *)right)->path);
}

void workspace_collect(struct workspace *workspace, struct produce *out)
{
    struct file_collector collector = {workspace, .out = out, .room = workspace->job->keep_files};
    *out = (struct produce){0};
    /* The run is over, and its result must not be lost to a folder that cannot be read. */
    bool acting = rights_assume(workspace->process) == 0;
    EACH(place, workspace->places) {
        collector.place = place;
        if (!acting || walk_tree(place->top, WALK_FLAGS, collect_entry, &collector) < 0)
            out->truncated = true;
    }
    rights_restore();
    if (out->files.count)
        qsort(out->files.items, out->files.count, sizeof *out->files.items, by_path);
}
