#include "workers/folders/sweep/sweep.h"

#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "workers/folders/inode.h"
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
        struct audit_record record;
        audit_begin(&record, sweep->id, EVENT_PROTECTED);
        json_put_text(&record.json, "folder", folder->source);
        json_put_text(&record.json, "path", *path);
        json_put_text(&record.json, "renamed", aside);
        if (audit_commit(&record, sweep->audit) < 0)
            remedy_failed(sweep, folder);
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

int sweep_add_folder(struct sweep *sweep, const struct shared_folder *shared)
{
    struct swept_folder folder = {
        .source = shared->source, .destination = shared->destination, .notable = shared->notable};
    AUTO_CLOSE int fd =
        open_resolved(AT_FDCWD, shared->source, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
    if (fd < 0 || fstat(fd, &folder.top) < 0)
        return fail_errno("open the shared folder %s", shared->source);
    /* The mount makes the same check, so the two have the same folder. */
    errno = ESTALE;
    if (folder.top.st_dev != shared->device || folder.top.st_ino != shared->inode)
        return fail("%s was replaced after it was checked", shared->source);
    folder.fd = take_fd(&fd);
    *LIST_ADD(&sweep->folders) = folder;
    return 0;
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
    sweep->id = setup->id;
    sweep->rootfs = setup->rootfs;
    sweep->audit = setup->audit;
    sweep->aliases = setup->aliases;
    sweep->guards_git = setup->guards_git;
    sweep->is_root = geteuid() == 0;
    sweep->started_ns = file_clock_ns();
    sweep->claims.names = STRINGS(".git", "HEAD", "objects", "refs", "commondir");
    EACH(path, setup->protect)
        strings_add(&sweep->claims.names, path_name(*path));
    EACH(shared, setup->folders)
        if (sweep_add_folder(sweep, shared) < 0 && errno != ENOTDIR)
            return -1;
    EACH(folder, sweep->folders) {
        folder->watched = claims_watch(&sweep->claims, folder->fd, folder->source);
        note_unmade(folder, setup->protect);
        links_remember(sweep, folder);
    }
    if (sweep->guards_git)
        git_remember(sweep, setup->pinned);
    return sweep->failure[0] ? fail("%s", sweep->failure) : 0;
}

void sweep_end(struct sweep *sweep)
{
    EACH(folder, sweep->folders) {
        close_fd(&folder->fd);
        buffer_free(&folder->repositories);
    }
    buffer_free(&sweep->notice);
    table_free(&sweep->before);
    claims_release(&sweep->claims);
}
