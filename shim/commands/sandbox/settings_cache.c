/*
 * The file "watched" lists the host's paths that the latest copy depends on. A copy is a folder
 * named by the hash of their times, so finding it is also the check that it is current.
 */
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/places.h"
#include "base/walk.h"
#include "commands/sandbox/settings.h"

#define WATCHED "watched"
#define DRAFT "draft"

enum {
    MAX_LIST_BYTES = 16 << 20
};

struct survey {
    struct hasher times;
    struct buffer paths; /* each ends in a NUL */
};

static void hash_times(struct hasher *times, const char *path)
{
    struct stat file = {0};
    stat(path, &file);
    hasher_add(times, &file.st_ino, sizeof file.st_ino);
    hasher_add(times, &file.st_ctim, sizeof file.st_ctim);
}

/* Another version may copy other files, and a crash may have cut those of an earlier boot short. */
static void begin_hash(struct hasher *times)
{
    AUTO_BUFFER struct buffer boot = {0};
    (void)read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &boot);
    hasher_begin(times);
    hasher_add(times, AGENTSBX_VERSION, sizeof AGENTSBX_VERSION);
    hasher_add(times, boot.data, boot.size);
}

static void watch(void *owner, const char *path)
{
    struct survey *survey = owner;
    hash_times(&survey->times, path);
    buffer_add(&survey->paths, path, strlen(path) + 1);
}

/* The lock, which is never released, keeps others from removing the copy under a sandbox. */
static const char *hold(const char *cache, struct hasher *times)
{
    const char *path = path_from(cache, hasher_end(times).hex);
    AUTO_CLOSE int copy = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (copy < 0 || flock(copy, LOCK_SH) < 0 || access(path, F_OK) < 0)
        return NULL;
    take_fd(&copy);
    return path;
}

static const char *find_current(const char *cache)
{
    struct hasher times;
    AUTO_BUFFER struct buffer paths = {0};
    if (read_file(AT_FDCWD, path_from(cache, WATCHED), MAX_LIST_BYTES, &paths) < 0)
        return NULL;
    begin_hash(&times);
    for (size_t at = 0; at < paths.size; at += strlen(paths.data + at) + 1)
        hash_times(&times, paths.data + at);
    return hold(cache, &times);
}

/* It loses its name first, so that no one ever finds half a copy. */
static enum walk_next remove_if_unused(void *owner, const struct walk_entry *entry)
{
    (void)owner;
    AUTO_CLOSE int copy = openat(entry->dir, entry->name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (copy >= 0 && flock(copy, LOCK_EX | LOCK_NB) == 0 &&
        renameat(entry->dir, entry->name, entry->dir, DRAFT) == 0)
        remove_tree(entry->dir, DRAFT);
    return WALK_SKIP;
}

static int make_copy(int cache, struct survey *survey)
{
    if (remove_tree(cache, DRAFT) < 0 || walk_tree(cache, 0, remove_if_unused, NULL) < 0)
        return -1;
    AUTO_CLOSE int draft = mkdirat(cache, DRAFT, 0700) < 0
                               ? -1
                               : openat(cache, DRAFT, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (draft < 0)
        return fail_errno("make a folder");
    begin_hash(&survey->times);
    if (settings_copy(draft, watch, survey) < 0)
        return -1;
    struct hasher times = survey->times;
    /* An equal copy may be there and in use, if /etc has changed back. */
    if (renameat(cache, DRAFT, cache, hasher_end(&times).hex) < 0 && errno != ENOTEMPTY &&
        errno != EEXIST)
        return fail_errno("rename the copy");
    return replace_file(cache, WATCHED, survey->paths.data, survey->paths.size, 0600);
}

static const char *renew(const char *cache)
{
    AUTO_CLOSE int folder =
        make_folders(cache, 0700) < 0 ? -1 : open(cache, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || flock(folder, LOCK_EX) < 0) {
        error_set(errno, "open the folder");
        return NULL;
    }
    const char *found = find_current(cache); /* whoever had the lock may have made it */
    if (found)
        return found;
    struct survey survey = {0};
    int result = make_copy(folder, &survey);
    buffer_free(&survey.paths);
    if (result == 0 && !(found = hold(cache, &survey.times)))
        error_set(errno, "open the copy");
    return found;
}

const char *settings_cache_get(void)
{
    const char *cache = path_from(runtime_folder(), "settings");
    const char *found = find_current(cache);
    if (!found && !(found = renew(cache)))
        error_wrap("copy the host's settings to %s", cache);
    return found;
}
