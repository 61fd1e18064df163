/*
 * Gives the workload its scratch places and what the engine has copied into them. What was copied
 * is what the container's own layer holds, so the image's files are neither visited nor copied up.
 */
#include <unistd.h>

#include "base/fd.h"
#include "base/walk.h"
#include "kernel/image.h"
#include "supervise/run.h"

struct claim {
    int place; /* in the merged root: a change made under an overlay's feet would not show in it */
    uid_t uid;
    gid_t gid;
};

static int take_over(const struct claim *claim, int fd, const struct stat *file)
{
    if (file->st_uid == claim->uid)
        return 0;
    return fchownat(fd, "", claim->uid, claim->gid, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);
}

/* The workload may be running and swapping links in, so no link is followed and no mount entered.
 */
static enum walk_next claim_entry(void *owner, const struct walk_entry *entry)
{
    const struct claim *claim = owner;
    struct stat file;
    if (entry->type == DT_CHR || fstatat(entry->dir, entry->name, &file, AT_SYMLINK_NOFOLLOW) < 0 ||
        file.st_uid == claim->uid)
        return WALK_ENTER;
    AUTO_CLOSE int fd = open_resolved(claim->place, entry->path, O_PATH | O_NOFOLLOW, 0,
                                      RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
    if (fd >= 0 && fstat(fd, &file) == 0 && take_over(claim, fd, &file) < 0 && errno != ENOENT)
        return fail_errno("give %s to the workload", entry->path);
    return WALK_ENTER;
}

static int claim_place(const struct hardened *plan, int root, int layer, const char *path)
{
    struct stat folder;
    AUTO_CLOSE int place = image_make(root, path, S_IFDIR);
    /* An inner place is the workload's to remove or replace. */
    if (place < 0 || fstat(place, &folder) < 0 || !S_ISDIR(folder.st_mode))
        return 0;
    struct claim claim = {place, plan->main.host_uid, plan->main.host_gid};
    if (!(folder.st_mode & S_IWOTH) && take_over(&claim, place, &folder) < 0)
        return fail_errno("give %s to the workload", path);
    AUTO_CLOSE int copied = image_open(layer, path, O_PATH | O_DIRECTORY);
    return copied < 0 ? 0 : walk_tree(copied, 0, claim_entry, &claim);
}

int scratch_claim(const struct hardened *plan)
{
    if (!plan->claims.count)
        return 0;
    AUTO_CLOSE int root = open(plan->spec.root.path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_CLOSE int layer = open(plan->own_layer, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root < 0 || layer < 0)
        return fail_errno("open the container's own layer");
    EACH(path, plan->claims)
        if (claim_place(plan, root, layer, *path) < 0)
            return -1;
    return 0;
}
