#include "shared/sweep.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/calendar.h"
#include "base/fd.h"
#include "base/path.h"
#include "shared/link.h"

enum {
    MAX_RECORDS = 1000,       /* past these, removals are only counted */
    ENTRIES_PER_UPDATE = 512, /* so that events do not pile up during a walk */
    /* What a walk spends on the sandbox's links. Each brings its share, and the spare is common. */
    STEPS_PER_LINK = 16,
    SPARE_STEPS = 1000000,
};

/* A folder on the way from the top to the entry in hand. */
struct ancestor {
    uint64_t path_key, inode_key;
    uint64_t moved_by; /* the latest time by which the sandbox moved it or one above it, or 0 */
};

struct pass {
    struct sweep *sweep;
    const struct swept_folder *folder;
    struct link_rules rules;
    void (*handle)(struct pass *pass, const struct walk_entry *entry, const char *target);
    struct buffer ancestors;
    size_t visited, dropped;
    uint64_t steps_left;
    bool kept_link, saw_others_trap;
    struct table leads_to_trap; /* links and folders on the way to a trap that must be left alone */
    const char *absent;         /* the folder of the last protected path, if it was missing */
    const char *failure;
    char failure_text[ERROR_MAX];
};

static void note_failure(struct pass *pass)
{
    if (pass->failure)
        return;
    snprintf(pass->failure_text, sizeof pass->failure_text, "%s", error_text());
    pass->failure = pass->failure_text;
}

static struct ancestor *ancestor_at(const struct pass *pass, size_t depth)
{
    return (struct ancestor *)pass->ancestors.data + depth;
}

static int note_ancestor(struct pass *pass, const struct walk_entry *entry)
{
    struct stat status;
    if (fstat(entry->dir, &status) < 0)
        return fail_errno("examine %.200s", entry->path);
    struct ancestor own = {.inode_key = table_key_of_inode(&status)};
    if (entry->depth == 0) {
        own.path_key = table_key(0, pass->folder->source, strlen(pass->folder->source));
    } else {
        const struct ancestor *parent = ancestor_at(pass, entry->depth - 1);
        const char *end = entry->path + entry->path_size - strlen(entry->name) - 1, *name = end;
        while (name > entry->path && name[-1] != '/')
            name--;
        own.path_key = table_key(parent->path_key, name, (size_t)(end - name));
        uint64_t moved_by = claims_moved_by(&pass->sweep->claims, entry->dir);
        own.moved_by = moved_by > parent->moved_by ? moved_by : parent->moved_by;
    }
    buffer_resize(&pass->ancestors, entry->depth * sizeof own);
    buffer_add(&pass->ancestors, &own, sizeof own);
    return 0;
}

/* Inode numbers are left out: some filesystems change them, and others use them again at once. */
static uint64_t entry_key(const struct pass *pass, const struct walk_entry *entry,
                          const char *target)
{
    const char *text = arena_format("%d/%s/%s", entry->type, entry->name, target ? target : "");
    return table_key(ancestor_at(pass, entry->depth)->path_key, text, strlen(text));
}

static bool born_since(const struct walk_entry *entry, uint64_t time)
{
    struct statx status;
    return statx(entry->dir, entry->name, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status) == 0 &&
           (status.stx_mask & STATX_BTIME) && timestamp_ns(status.stx_btime) >= time;
}

static bool is_sandboxes(const struct pass *pass, const struct walk_entry *entry,
                         const char *target)
{
    const struct sweep *sweep = pass->sweep;
    if (table_find(&sweep->before, entry_key(pass, entry, target)))
        return false;
    if (!pass->folder->watched || sweep->claims.group < 0 ||
        claims_made(&sweep->claims, entry->dir, entry->name))
        return true;
    uint64_t moved_by = ancestor_at(pass, entry->depth)->moved_by;
    return moved_by && !(born_since(entry, moved_by) && born_since(entry, sweep->started_ns));
}

/* Connecting a datagram socket tells whether anything is bound there, and no server notices. */
static bool socket_in_use(const struct walk_entry *entry)
{
    AUTO_CLOSE int file = openat(entry->dir, entry->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0 || !S_ISSOCK(status.st_mode))
        return false;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d", file);
    return connect(probe, (struct sockaddr *)&address, sizeof address) == 0 ||
           errno == EPROTOTYPE || errno == EPERM;
}

/* Without root, the workload may have taken write permission from a folder of the user's. */
static int unlink_entry(const struct walk_entry *entry)
{
    struct stat dir;
    if (unlinkat(entry->dir, entry->name, 0) == 0)
        return 0;
    if (errno != EACCES || fstat(entry->dir, &dir) < 0 ||
        fchmod(entry->dir, dir.st_mode | S_IWUSR) < 0)
        return -1;
    int result = unlinkat(entry->dir, entry->name, 0);
    return fchmod(entry->dir, dir.st_mode) < 0 ? -1 : result;
}

static void begin_record(const struct pass *pass, struct audit_record *record, const char *event)
{
    audit_begin(record, pass->sweep->id, event);
    json_put_text(&record->json, "folder", pass->folder->source);
}

static void commit_record(struct pass *pass, struct audit_record *record)
{
    if (audit_commit(record, pass->sweep->audit) < 0)
        note_failure(pass);
}

/* If a running workload swaps the entry now, what is lost is something that it could remove. */
static void remove_entry(struct pass *pass, const struct walk_entry *entry, const char *target)
{
    struct stat status;
    if (fstatat(entry->dir, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        IFTODT(status.st_mode) != entry->type)
        return;
    if (unlink_entry(entry) < 0) {
        if (errno == ENOENT || errno == EISDIR)
            return;
        error_set(errno, "remove %.200s", entry->path);
        note_failure(pass);
        pass->sweep->claims.news = true;
        return;
    }
    if (pass->sweep->recorded++ >= MAX_RECORDS) {
        pass->dropped++;
        return;
    }
    struct audit_record record;
    begin_record(pass, &record, "swept");
    json_put_bytes(&record.json, "path", entry->path, strnlen(entry->path, PATH_MAX));
    json_put_text(&record.json, "kind",
                  target                   ? "link"
                  : entry->type == DT_FIFO ? "fifo"
                                           : "socket");
    json_put_text(&record.json, "target", target);
    commit_record(pass, &record);
}

static void remember(struct pass *pass, const struct walk_entry *entry, const char *target)
{
    table_add(&pass->sweep->before, entry_key(pass, entry, target));
}

static bool is_others_trap(const struct pass *pass, const struct walk_entry *entry,
                           const char *target)
{
    return target ? link_judge(&pass->rules, entry, target, LINK_MAX_STEPS, NULL).trap
                  : entry->type == DT_FIFO;
}

/* No limit of the sandbox's covers the sweep, so the workload must not choose its length. */
static struct link_verdict judge_own(struct pass *pass, const struct walk_entry *entry,
                                     const char *target)
{
    pass->steps_left += STEPS_PER_LINK;
    unsigned most = pass->steps_left < LINK_MAX_STEPS ? (unsigned)pass->steps_left : LINK_MAX_STEPS;
    struct link_verdict verdict = link_judge(&pass->rules, entry, target, most, NULL);
    pass->steps_left -= verdict.steps;
    return verdict;
}

static void remove_trap(struct pass *pass, const struct walk_entry *entry, const char *target)
{
    if (!is_sandboxes(pass, entry, target))
        pass->saw_others_trap = pass->saw_others_trap || is_others_trap(pass, entry, target);
    else if (entry->type == DT_SOCK && socket_in_use(entry))
        pass->sweep->claims.news = true; /* look again next time */
    else if (!target || judge_own(pass, entry, target).trap)
        remove_entry(pass, entry, target);
    else
        pass->kept_link = true;
}

static void trace_trap(struct pass *pass, const struct walk_entry *entry, const char *target)
{
    if (is_sandboxes(pass, entry, target) || !is_others_trap(pass, entry, target))
        return;
    if (target)
        link_judge(&pass->rules, entry, target, LINK_MAX_STEPS, &pass->leads_to_trap);
    for (size_t depth = entry->depth + 1; depth-- > 0;) {
        uint64_t key = ancestor_at(pass, depth)->inode_key;
        if (table_find(&pass->leads_to_trap, key))
            break;
        table_add(&pass->leads_to_trap, key);
    }
}

/* An inner link of the sandbox's goes if another's trap passes through it, or lies behind it. */
static void remove_accomplice(struct pass *pass, const struct walk_entry *entry, const char *target)
{
    struct stat status;
    if (!target || !is_sandboxes(pass, entry, target) ||
        fstatat(entry->dir, entry->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    struct link_verdict verdict = judge_own(pass, entry, target);
    if (verdict.trap || table_find(&pass->leads_to_trap, table_key_of_inode(&status)) ||
        table_find(&pass->leads_to_trap, verdict.folder))
        remove_entry(pass, entry, target);
}

/* Without root, a workload could hide a trap in a folder that its owner may not read. */
static void make_readable(const struct pass *pass, int dir, const char *name)
{
    const mode_t needed = S_IRUSR | S_IXUSR;
    struct stat status;
    if (!pass->sweep->is_root && pass->handle != remember &&
        fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0 &&
        S_ISDIR(status.st_mode) && (status.st_mode & needed) != needed &&
        changed_ns(&status) >= pass->sweep->started_ns)
        (void)!(*name ? fchmodat(dir, name, status.st_mode | needed, AT_SYMLINK_NOFOLLOW)
                      : fchmod(dir, status.st_mode | needed));
}

static enum walk_next visit(void *owner, const struct walk_entry *entry)
{
    struct pass *pass = owner;
    if (++pass->visited % ENTRIES_PER_UPDATE == 0)
        claims_update(&pass->sweep->claims);
    if (entry->first && note_ancestor(pass, entry) < 0)
        return WALK_FAIL;
    if (entry->type == DT_DIR)
        make_readable(pass, entry->dir, entry->name);
    if (entry->type != DT_LNK && entry->type != DT_FIFO && entry->type != DT_SOCK)
        return WALK_ENTER;

    struct arena_mark mark = arena_mark();
    const char *target = entry->type == DT_LNK ? link_target(entry->dir, entry->name) : NULL;
    if (target || entry->type != DT_LNK) {
        pass->handle(pass, entry, target);
    } else if (errno != ENOENT && errno != EINVAL && errno != EACCES) {
        error_set(errno, "read the link %.200s", entry->path);
        note_failure(pass);
    }
    arena_release(mark);
    return WALK_ENTER;
}

static void walk_folder(struct pass *pass, __typeof__(pass->handle) handle)
{
    pass->handle = handle;
    pass->steps_left = SPARE_STEPS;
    make_readable(pass, pass->folder->fd, "");
    if (walk_tree(pass->folder->fd, WALK_CROSS_MOUNTS | WALK_SKIP_FORBIDDEN, visit, pass) < 0)
        note_failure(pass);
}

static struct pass begin_pass(struct sweep *sweep, const struct swept_folder *folder)
{
    return (struct pass){
        .sweep = sweep, .folder = folder, .rules = {folder->top, sweep->rootfs, sweep->started_ns}};
}

static int end_pass(struct pass *pass)
{
    buffer_free(&pass->ancestors);
    table_free(&pass->leads_to_trap);
    return pass->failure ? fail("shared folder %s: %s", pass->folder->source, pass->failure) : 0;
}

static bool exists(const struct swept_folder *folder, const char *path)
{
    AUTO_CLOSE int fd = open_in_root(folder->fd, path, O_PATH | O_NOFOLLOW);
    return fd >= 0;
}

/* Protected paths tend to share a folder, and most shares lack it. */
static bool protected_exists(struct pass *pass, const char *path)
{
    const char *parent = path_parent(path);
    if (!text_equal(parent, pass->absent) && exists(pass->folder, parent))
        return exists(pass->folder, path);
    pass->absent = parent;
    return false;
}

static bool born_before(int fd, uint64_t time)
{
    struct statx status;
    return statx(fd, "", AT_EMPTY_PATH, STATX_BTIME, &status) == 0 &&
           (status.stx_mask & STATX_BTIME) && timestamp_ns(status.stx_btime) < time;
}

/*
 * A repository that the sandbox made is its own. But in one that was there, a new .git/commondir or
 * .git/hooks would undo the protection of the rest, so it is renamed. Returns the new name, or
 * NULL.
 */
static const char *set_aside(struct pass *pass, const char *path)
{
    const struct sweep *sweep = pass->sweep;
    const char *name = path_name(path);
    AUTO_CLOSE int parent =
        name == path ? -1
                     : open_resolved(pass->folder->fd, path_parent(path), O_RDONLY | O_DIRECTORY, 0,
                                     RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
    bool watched = pass->folder->watched && sweep->claims.group >= 0;
    if (parent < 0 || !born_before(parent, sweep->started_ns) ||
        (watched && !claims_made(&sweep->claims, parent, name)))
        return NULL;
    const char *aside = arena_format("%s.refused-%" PRIx64, name, calendar_now_us());
    if (renameat(parent, name, parent, aside) == 0)
        return aside;
    error_set(errno, "rename %s", path);
    note_failure(pass);
    return NULL;
}

static void record_new_protected(struct pass *pass)
{
    EACH(path, pass->folder->unmade) {
        if (!*path || !protected_exists(pass, *path))
            continue;
        const char *aside = set_aside(pass, *path);
        struct audit_record record;
        begin_record(pass, &record, "protected");
        json_put_text(&record.json, "path", *path);
        json_put_text(&record.json, "renamed", aside);
        commit_record(pass, &record);
        if (!aside)
            *path = NULL;
    }
}

static int sweep_folder(struct sweep *sweep, const struct swept_folder *folder, bool news)
{
    struct pass pass = begin_pass(sweep, folder);
    if (news || !folder->watched || sweep->claims.group < 0)
        walk_folder(&pass, remove_trap);
    if (pass.kept_link && pass.saw_others_trap) {
        walk_folder(&pass, trace_trap);
        walk_folder(&pass, remove_accomplice);
    }
    if (pass.dropped) {
        struct audit_record record;
        begin_record(&pass, &record, "swept");
        json_put_number(&record.json, "dropped", pass.dropped);
        commit_record(&pass, &record);
    }
    record_new_protected(&pass);
    return end_pass(&pass);
}

int sweep_run(struct sweep *sweep)
{
    claims_update(&sweep->claims);
    bool news = sweep->claims.news;
    sweep->claims.news = false;
    int result = 0;
    EACH(folder, sweep->folders)
        if (sweep_folder(sweep, folder, news) < 0)
            result = -1;
    return result;
}

int sweep_add_folder(struct sweep *sweep, const char *source)
{
    struct swept_folder folder = {.source = source};
    folder.fd = open_resolved(AT_FDCWD, source, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
    if (folder.fd < 0 || fstat(folder.fd, &folder.top) < 0) {
        close_fd(&folder.fd);
        return fail_errno("open the shared folder %s", source);
    }
    *LIST_ADD(&sweep->folders) = folder;
    return 0;
}

/* The folder may itself be the first steps of the path, such as .git. It then stands as ".". */
static void note_unmade(struct pass *pass, struct swept_folder *folder, const char *path)
{
    if (!protected_exists(pass, path))
        strings_add(&folder->unmade, path);
    for (const char *rest = path; (rest = strchr(rest + 1, '/'));)
        if (text_ends_with(folder->source, arena_format("/%.*s", (int)(rest - path), path)) &&
            !protected_exists(pass, rest + 1))
            strings_add(&folder->unmade, arena_format(".%s", rest));
}

int sweep_begin(struct sweep *sweep, const struct sweeper_setup *setup)
{
    sweep->id = setup->id;
    sweep->rootfs = setup->rootfs;
    sweep->audit = setup->audit;
    sweep->is_root = geteuid() == 0;
    sweep->started_ns = file_clock_ns();
    EACH(path, setup->protect)
        strings_add(&sweep->claims.names, path_name(*path));
    EACH(shared, setup->folders)
        if (sweep_add_folder(sweep, shared->source) < 0 && errno != ENOTDIR)
            return -1;
    EACH(folder, sweep->folders) {
        folder->watched = claims_watch(&sweep->claims, folder->fd, folder->source);
        struct pass pass = begin_pass(sweep, folder);
        EACH(path, setup->protect)
            note_unmade(&pass, folder, *path);
        walk_folder(&pass, remember);
        if (end_pass(&pass) < 0)
            return -1;
    }
    return 0;
}

void sweep_end(struct sweep *sweep)
{
    EACH(folder, sweep->folders)
        close_fd(&folder->fd);
    table_free(&sweep->before);
    claims_release(&sweep->claims);
}
