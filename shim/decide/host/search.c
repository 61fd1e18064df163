/* What a folder that is about to be shared holds. */
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/walk.h"
#include "decide/host/answers.h"
#include "decide/host/privileged.h"
#include "lib/git/inputs.h"

enum {
    MAX_SOCKETS = 1024,
    MAX_PRIVILEGED = 10000,
    MAX_NOTABLE = 10000,
    MAX_GIT_WORK = 1 << 27, /* which bounds the memory too; the sweep checks what is not pinned */
};

struct search {
    const char *folder;
    const char *const *key_folders;
    uid_t user;
    struct privileged_search *privileged; /* NULL if the folder will be read-only */
    struct folder_facts *found;
    bool folder_is_notable;
};

/* Without root the workload is the folder's owner, so it could undo a chmod and look inside. */
static bool is_closed_by_owner(const struct walk_entry *entry, uid_t user)
{
    struct stat folder;
    return fstatat(entry->dir, entry->name, &folder, AT_SYMLINK_NOFOLLOW) == 0 &&
           folder.st_uid == user && (~folder.st_mode & (S_IRUSR | S_IXUSR));
}

/* Connecting a datagram socket tells whether anything is bound there, and no server notices. One
 * that is dead stays so, as binding makes a new file. */
static bool is_dead_socket(const struct walk_entry *entry)
{
    AUTO_CLOSE int file = openat(entry->dir, entry->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return connect_to_file(probe, file) < 0 && errno == ECONNREFUSED;
}

/* A list that would be large is dropped, and the sweeper then walks everything. */
static void note_folder(struct search *search, const struct walk_entry *entry)
{
    strings *notable = &search->found->notable;
    search->folder_is_notable = true;
    if (notable->count == MAX_NOTABLE || entry->path_size >= PATH_MAX)
        *notable = (strings){0};
    if (notable->count)
        strings_add(notable, arena_copy(entry->path, entry->path_size - strlen(entry->name)));
}

static enum walk_next note_entry(void *owner, const struct walk_entry *entry)
{
    struct search *search = owner;
    struct folder_facts *found = search->found;
    if (entry->type == DT_SOCK && !is_dead_socket(entry))
        strings_add(&found->sockets, arena_text(entry->path));
    if (entry->type == DT_DIR && text_among(entry->name, search->key_folders))
        strings_add(&found->key_folders, arena_text(entry->path));
    if (entry->type == DT_DIR && search->user && is_closed_by_owner(entry, search->user))
        strings_add(&found->closed, arena_text(entry->path));
    if (found->sockets.count > MAX_SOCKETS)
        return fail("it holds more than the limit of %d sockets in use", MAX_SOCKETS);
    if (!search->privileged)
        return WALK_ENTER;
    bool marks_repository = git_marks_repository(entry->name);
    search->folder_is_notable &= !entry->first;
    if (!search->folder_is_notable &&
        (marks_repository || entry->type == DT_LNK || entry->type == DT_FIFO))
        note_folder(search, entry);
    if (marks_repository && entry->path_size < PATH_MAX)
        strings_add(&found->repositories, path_parent(path_from(search->folder, entry->path)));
    return privileged_look_at(search->privileged, entry) < 0 ? WALK_FAIL : WALK_ENTER;
}

int search_folder(const char *folder, const char *const *key_folders, bool writable,
                  struct folder_facts *out)
{
    AUTO_CLOSE int top =
        open_resolved(AT_FDCWD, folder, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
    if (top < 0)
        return fail_errno("open %s", folder);
    struct search search = {
        folder, key_folders, geteuid(), writable ? privileged_begin(folder) : NULL, out, false};
    if (writable)
        strings_add(&out->notable, "");
    /* Without root, what this user may not read the workload may not either. */
    unsigned flags = WALK_CROSS_MOUNTS | (geteuid() ? WALK_SKIP_FORBIDDEN : 0);
    int result = walk_tree(top, flags, note_entry, &search);
    if (writable && (out->privileged = privileged_end(search.privileged)).count > MAX_PRIVILEGED)
        return fail("it holds more than the limit of %d setuid and setgid files", MAX_PRIVILEGED);
    return result;
}

struct collector {
    git_paths files;
    size_t most;
};

static void collect(struct collector *collector, const char *path, const char *top)
{
    const struct git_path *last =
        collector->files.count ? &collector->files.items[collector->files.count - 1] : NULL;
    if (collector->files.count < collector->most && strlen(path) < PATH_MAX / 2 &&
        !(last && path_within(path, last->path)))
        *LIST_ADD(&collector->files) = (struct git_path){path, top};
}

/* The state of an interrupted rebase is left out, so that the sandbox can go on with it. */
static void collect_input(void *collector, const struct git_input *input)
{
    if (input->kind > GIT_PROGRAM || !input->route.exists)
        return;
    if (S_ISREG(input->route.file.st_mode) || S_ISDIR(input->route.file.st_mode))
        collect(collector, input->route.end, input->top);
    EACH(link, input->route.links)
        collect(collector, *link, input->top);
}

git_paths search_git_inputs(strings shares, strings repositories, size_t most)
{
    struct collector collector = {.most = most};
    struct git_survey survey = {.visit = collect_input, .owner = &collector};
    git_work = 0;
    EACH(share, shares)
        git_survey_around(&survey, *share);
    EACH(folder, repositories)
        if (collector.files.count < most && git_work < MAX_GIT_WORK)
            git_survey_folder(&survey, *folder);
    return collector.files;
}
