#include "workers/folders/sweep/sweep.h"

#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "workers/folders/inode.h"
#include "workers/folders/sweep/overlap.h"
#include "workers/folders/sweep/remedies.h"

static bool exists(const struct swept_folder *folder, const char *path)
{
    AUTO_CLOSE int fd = open_in_root(folder->fd, path, O_PATH | O_NOFOLLOW);
    return fd >= 0;
}

/* Protected paths tend to share a folder, and most shares lack it. `absent` remembers that. */
static bool protected_exists(const struct swept_folder *folder, const char *path,
                             const char **absent)
{
    const char *parent = path_parent(path);
    if (!text_equal(parent, *absent) && exists(folder, parent))
        return exists(folder, path);
    *absent = parent;
    return false;
}

static bool born_before(int fd, uint64_t time)
{
    struct statx status;
    return statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &status) == 0 &&
           (status.stx_mask & STATX_BTIME) && timestamp_ns(status.stx_btime) < time;
}

/* In a folder that was there, a new protected path would undo the protection of the others, so it
 * is renamed. Returns the new name, or NULL. */
static const char *set_aside(struct sweep *sweep, const struct swept_folder *folder,
                             const char *path)
{
    AUTO_CLOSE int parent = strchr(path, '/') ? spot_open_parent(folder, path) : -1;
    struct spot spot = {folder, parent, path_name(path), path};
    bool watched = folder->watched && sweep->claims.group >= 0;
    if (parent < 0 || !born_before(parent, sweep->started_ns) ||
        (watched && !claims_made(&sweep->claims, parent, spot.name)))
        return NULL;
    return remedy_set_aside(sweep, &spot, "a protected path");
}

/* Returns whether it renamed any. */
static bool record_new_protected(struct sweep *sweep, const struct swept_folder *folder)
{
    bool renamed = false;
    const char *absent = NULL;
    EACH(path, folder->unmade) {
        if (!*path || !protected_exists(folder, *path, &absent))
            continue;
        const char *aside = set_aside(sweep, folder, *path);
        remedy_report(sweep, folder, &(struct sweep_report){.action = SWEPT_PROTECTED}, *path,
                      aside);
        if (!aside)
            *path = NULL;
        renamed |= aside != NULL;
    }
    return renamed;
}

int sweep_run(struct sweep *sweep)
{
    claims_update(&sweep->claims);
    bool news = sweep->claims.news;
    sweep->claims.news = false;
    sweep->disarmed = 0;
    sweep->failure[0] = '\0';
    buffer_free(&sweep->notice);
    EACH(folder, sweep->folders) {
        if (news || !folder->watched || sweep->claims.group < 0)
            links_sweep(sweep, folder);
        /* The repositories and links in a renamed folder have new paths. */
        if (record_new_protected(sweep, folder))
            links_sweep(sweep, folder);
        remedy_record_rest(sweep, folder);
    }
    if (sweep->guards_git && sweep->folders.count) {
        git_sweep(sweep);
        remedy_record_rest(sweep, sweep->folders.items);
    }
    return sweep->failure[0] ? fail("%s", sweep->failure) : 0;
}

enum folder_state sweep_open_folder(struct swept_folder *folder)
{
    struct stat top;
    AUTO_CLOSE int fd =
        open_resolved(AT_FDCWD, folder->source, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
    if (fd < 0 || fstat(fd, &top) < 0) {
        error_set(errno, "open the shared folder %s", folder->source);
        return errno == ENOTDIR ? FOLDER_IS_FILE : errno == ENOENT ? FOLDER_GONE : FOLDER_FAILED;
    }
    /* The mount makes the same check, so the two have the same folder. */
    if (!same_inode(&top, &folder->top)) {
        error_set(0, "%s was replaced after it was checked", folder->source);
        return FOLDER_GONE;
    }
    folder->fd = take_fd(&fd);
    return FOLDER_OPEN;
}

/* The folder may itself be the first steps of a path, such as .git. It then stands as ".". */
static void note_unmade(struct swept_folder *folder, strings protect)
{
    const char *absent = NULL;
    EACH(path, protect) {
        if (!protected_exists(folder, *path, &absent))
            strings_add(&folder->unmade, *path);
        for (const char *rest = *path; (rest = strchr(rest + 1, '/'));)
            if (text_ends_with(folder->source, arena_format("/%.*s", (int)(rest - *path), *path)) &&
                !protected_exists(folder, rest + 1, &absent))
                strings_add(&folder->unmade, arena_format(".%s", rest));
    }
}

int sweep_begin(struct sweep *sweep, const struct sweeper_setup *setup)
{
    sweep->rootfs = setup->rootfs;
    sweep->aliases = setup->aliases;
    sweep->guards_git = setup->guards_git;
    sweep->is_root = geteuid() == 0;
    sweep->started_ns = file_clock_ns();
    strings sources = {0};
    EACH(shared, setup->folders) {
        struct swept_folder folder = {.number = (uint32_t)sweep->folders.count,
                                      .source = shared->source,
                                      .destination = shared->destination,
                                      .top = {.st_dev = shared->device, .st_ino = shared->inode},
                                      .notable = shared->notable};
        enum folder_state state = sweep_open_folder(&folder);
        if (state == FOLDER_IS_FILE)
            continue;
        if (state != FOLDER_OPEN)
            return -1;
        *LIST_ADD(&sweep->folders) = folder;
        strings_add(&sources, folder.source);
    }
    if (sweep->guards_git)
        sweep->others_since_ns = overlap_join(sources, sweep->started_ns);
    return 0;
}

void sweep_watch(struct sweep *sweep, strings protect)
{
    claims_open(&sweep->claims);
    sweep->claims.names = STRINGS(".git", "HEAD", "objects", "refs", "commondir");
    EACH(path, protect)
        strings_add(&sweep->claims.names, path_name(*path));
    EACH(folder, sweep->folders) {
        folder->watched = claims_watch(&sweep->claims, folder->fd, folder->source);
        note_unmade(folder, protect);
    }
}

int sweep_survey(struct sweep *sweep, strings pinned)
{
    EACH(folder, sweep->folders)
        links_remember(sweep, folder);
    if (sweep->guards_git)
        git_remember(sweep, pinned);
    return sweep->failure[0] ? fail("%s", sweep->failure) : 0;
}
