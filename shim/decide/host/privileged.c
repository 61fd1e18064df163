#include "decide/host/privileged.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"

enum {
    BATCH_BYTES = 4096,
    MAX_WAITING = 16,
    MAX_HELPERS = 3,
    FILES_PER_HELPER = 1000, /* fewer are not worth a thread */
};

/* Files of one folder. */
struct file_batch {
    int dir;
    struct buffer names; /* the folder's path and then each name, each ending in a NUL */
};

struct privileged_search {
    const char *top;
    struct file_batch filling;
    size_t files, helper_count;
    pthread_t helpers[MAX_HELPERS];

    pthread_mutex_t lock; /* for all below */
    pthread_cond_t news;
    struct file_batch waiting[MAX_WAITING];
    size_t waiting_count;
    bool complete;
    struct buffer found; /* each path ends in a NUL */
};

bool file_is_privileged(const char *path, mode_t mode)
{
    return S_ISREG(mode) && (mode & (S_ISUID | S_ISGID) ||
                             (mode & 0111 && lgetxattr(path, "security.capability", NULL, 0) > 0));
}

static void examine(struct privileged_search *search, struct file_batch *batch)
{
    const char *folder = batch->names.data, *end = folder + batch->names.size;
    for (const char *name = folder; batch->names.size && (name += strlen(name) + 1) < end;) {
        char path[PATH_MAX];
        struct statx file;
        if (statx(batch->dir, name, AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC,
                  STATX_TYPE | STATX_MODE, &file) < 0 ||
            !(file.stx_mode & (S_ISUID | S_ISGID | 0111)))
            continue;
        snprintf(path, sizeof path, "%s/%s%s", search->top, folder, name);
        if (!file_is_privileged(path, file.stx_mode))
            continue;
        pthread_mutex_lock(&search->lock);
        buffer_format(&search->found, "%s%s%c", folder, name, '\0');
        pthread_mutex_unlock(&search->lock);
    }
    close_fd(&batch->dir);
    buffer_free(&batch->names);
}

static void *help(void *owner)
{
    struct privileged_search *search = owner;
    pthread_mutex_lock(&search->lock);
    while (search->waiting_count || !search->complete) {
        if (!search->waiting_count) {
            pthread_cond_wait(&search->news, &search->lock);
            continue;
        }
        struct file_batch batch = search->waiting[--search->waiting_count];
        pthread_mutex_unlock(&search->lock);
        examine(search, &batch);
        pthread_mutex_lock(&search->lock);
    }
    pthread_mutex_unlock(&search->lock);
    return NULL;
}

/* The walker does the work itself when the helpers have enough. */
static void hand_over(struct privileged_search *search)
{
    pthread_mutex_lock(&search->lock);
    if (search->helper_count && search->waiting_count < MAX_WAITING && search->filling.dir >= 0) {
        search->waiting[search->waiting_count++] = search->filling;
        search->filling = (struct file_batch){.dir = -1};
        pthread_cond_signal(&search->news);
    }
    pthread_mutex_unlock(&search->lock);
    examine(search, &search->filling);
}

struct privileged_search *privileged_begin(const char *top)
{
    struct privileged_search *search = NEW(struct privileged_search);
    *search = (struct privileged_search){.top = top,
                                         .filling.dir = -1,
                                         .lock = PTHREAD_MUTEX_INITIALIZER,
                                         .news = PTHREAD_COND_INITIALIZER};
    return search;
}

int privileged_look_at(struct privileged_search *search, const struct walk_entry *entry)
{
    struct file_batch *batch = &search->filling;
    if (entry->first || batch->names.size >= BATCH_BYTES + entry->path_size)
        hand_over(search);
    if (entry->type != DT_REG)
        return 0;
    if (batch->dir < 0) {
        if ((batch->dir = fcntl(entry->dir, F_DUPFD_CLOEXEC, 0)) < 0)
            return fail_errno("look at %.200s", entry->path);
        buffer_add(&batch->names, entry->path, entry->path_size - strlen(entry->name));
        buffer_add(&batch->names, "", 1);
    }
    buffer_add(&batch->names, entry->name, strlen(entry->name) + 1);
    if (++search->files % FILES_PER_HELPER == 0 && search->helper_count < MAX_HELPERS &&
        (long)search->helper_count + 1 < sysconf(_SC_NPROCESSORS_ONLN))
        search->helper_count +=
            pthread_create(&search->helpers[search->helper_count], NULL, help, search) == 0;
    return 0;
}

strings privileged_end(struct privileged_search *search)
{
    examine(search, &search->filling);
    pthread_mutex_lock(&search->lock);
    search->complete = true;
    pthread_cond_broadcast(&search->news);
    pthread_mutex_unlock(&search->lock);
    help(search);
    for (size_t i = 0; i < search->helper_count; i++)
        pthread_join(search->helpers[i], NULL);

    strings paths = {0};
    for (size_t at = 0; at < search->found.size; at += strlen(search->found.data + at) + 1)
        strings_add(&paths, arena_text(search->found.data + at));
    buffer_free(&search->found);
    strings_sort(paths);
    return paths;
}
