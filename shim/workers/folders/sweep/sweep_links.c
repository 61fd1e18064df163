/* The walk of a shared folder, and what it does about links and FIFOs. */
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "lib/git/inputs.h"
#include "workers/folders/sweep/link.h"
#include "workers/folders/sweep/remedies.h"

enum {
    ENTRIES_PER_UPDATE = 512, /* so that events do not pile up during a walk */
    /* What a walk spends on the sandbox's links. Each brings its share, and the spare is common. */
    STEPS_PER_LINK = 16,
    SPARE_STEPS = 1000000,
    LONGEST_REPOSITORY = PATH_MAX - 1024, /* which leaves room for the paths in it */
    DEEPEST_REPOSITORY = 128,             /* and this for the steps that a route may take */
};

/* A folder on the way from the top to the entry in hand. */
struct ancestor {
    uint64_t path_key, inode_key;
    uint64_t moved_by; /* the latest time by which the sandbox moved it or one above it, or 0 */
};

struct link_pass;
/* `target` is NULL for a FIFO. */
typedef void handler(struct link_pass *pass, const struct walk_entry *entry, const char *target);

struct link_pass {
    struct sweep *sweep;
    struct swept_folder *folder;
    struct link_rules rules;
    handler *handle;
    struct buffer ancestors;
    size_t visited, traps;
    uint64_t steps_left;
    bool kept_link, saw_others_trap;
    struct key_table leads_to_trap; /* links on the way to a trap that must be left alone */
    struct key_table only;          /* unless it is empty, the paths of the folders to enter */
};

static struct ancestor *ancestor_at(const struct link_pass *pass, size_t depth)
{
    return (struct ancestor *)pass->ancestors.data + depth;
}

static uint64_t key_of(uint64_t scope, const char *text)
{
    return table_key(scope, text, strlen(text));
}

static int note_ancestor(struct link_pass *pass, const struct walk_entry *entry)
{
    struct stat status;
    if (fstat(entry->dir, &status) < 0)
        return fail_errno("examine %.200s", entry->path);
    struct ancestor own = {.inode_key = table_key_of_inode(&status)};
    if (entry->depth == 0) {
        own.path_key = key_of(0, pass->folder->source);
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

/*
 * A link leads where it led before if it still climbs to the same folder, its anchor, and takes the
 * same way from there. For a/b/link -> ../c/d, the anchor is a and the way is c/d.
 */
struct link_identity {
    uint64_t by_name;  /* its name, the anchor's path and the way */
    uint64_t by_inode; /* the link itself, the anchor wherever it is now, and the way; or 0 */
    uint64_t outward;  /* the link itself and its target; 0 for a FIFO */
    bool climbs_out;
};

static struct link_identity identify(const struct link_pass *pass, const struct walk_entry *entry,
                                     const char *target)
{
    const char *way = target ? target : "";
    size_t climb = 0;
    for (; path_within(way, ".."); climb++)
        way += 2 + strspn(way + 2, "/");
    struct link_identity identity = {.climbs_out = climb > entry->depth};
    struct ancestor anchor =
        *ancestor_at(pass, identity.climbs_out || *way == '/' ? 0 : entry->depth - climb);
    if (identity.climbs_out) {
        anchor.path_key += climb - entry->depth;
        anchor.inode_key += climb - entry->depth;
    }
    unsigned long long inode = entry->inode;
    identity.by_name =
        key_of(anchor.path_key, arena_format("%d/%s/%s", entry->type, entry->name, way));
    /* A FIFO under a new name is a new trap, and a way that climbs again can leave the anchor. */
    if (*way == '/' || !strstr(way, "/.."))
        identity.by_inode = key_of(anchor.inode_key, arena_format("%d/%llu/%s", entry->type, inode,
                                                                  target ? way : entry->name));
    if (target && climb)
        identity.outward = key_of(inode, target);
    return identity;
}

static void remember(struct link_pass *pass, const struct walk_entry *entry, const char *target)
{
    struct link_identity identity = identify(pass, entry, target);
    table_add(&pass->sweep->before, identity.by_name);
    if (identity.by_inode)
        table_add(&pass->sweep->before, identity.by_inode);
    if (identity.climbs_out)
        table_add(&pass->sweep->before, identity.outward);
}

static bool was_there(const struct link_pass *pass, const struct walk_entry *entry,
                      const char *target)
{
    const struct key_table *before = &pass->sweep->before;
    struct link_identity identity = identify(pass, entry, target);
    struct stat status;
    if (table_find(before, identity.by_name))
        return true;
    bool moved = identity.by_inode && table_find(before, identity.by_inode);
    /* One that led out, and after a move leads nowhere, is no more of a trap than it was. */
    if (!moved && identity.outward && table_find(before, identity.outward))
        moved = link_judge(&pass->rules, entry, target, LINK_MAX_STEPS, NULL).dangles;
    return moved && fstatat(entry->dir, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           status.st_nlink == 1;
}

static bool born_since(const struct walk_entry *entry, uint64_t time)
{
    struct statx status;
    return statx(entry->dir, entry->name, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &status) == 0 &&
           (status.stx_mask & STATX_BTIME) && timestamp_ns(status.stx_btime) >= time;
}

static bool is_sandboxes(const struct link_pass *pass, const struct walk_entry *entry,
                         const char *target)
{
    const struct sweep *sweep = pass->sweep;
    if (was_there(pass, entry, target))
        return false;
    if (!pass->folder->watched || sweep->claims.group < 0 ||
        claims_made(&sweep->claims, entry->dir, entry->name))
        return true;
    uint64_t moved_by = ancestor_at(pass, entry->depth)->moved_by;
    return moved_by && !(born_since(entry, moved_by) && born_since(entry, sweep->started_ns));
}

static struct spot spot_of(const struct link_pass *pass, const struct walk_entry *entry)
{
    return (struct spot){pass->folder, entry->dir, entry->name, entry->path};
}

/* No limit of the sandbox's covers the sweep, so the workload must not choose its length. */
static bool is_own_trap(struct link_pass *pass, const struct walk_entry *entry, const char *target)
{
    if (!target)
        return true;
    pass->steps_left += STEPS_PER_LINK;
    unsigned most = pass->steps_left < LINK_MAX_STEPS ? (unsigned)pass->steps_left : LINK_MAX_STEPS;
    struct link_verdict verdict = link_judge(&pass->rules, entry, target, most, NULL);
    pass->steps_left -= verdict.steps;
    return verdict.trap;
}

const char *links_make_relative(const struct sweep *sweep, const struct swept_folder *folder,
                                const char *from, const char *path)
{
    const char *written = path;
    EACH(alias, sweep->aliases)
        if (path == written && path_within(path, alias->key))
            path = arena_format("%s%s", alias->value, path + strlen(alias->key));
    if (!path_within(path, folder->destination) || strstr(arena_format("%s/", path), "/../") ||
        (path == written && text_equal(folder->destination, folder->source)))
        return NULL;
    path = path_clean(path + strlen(folder->destination)) + 1;
    for (size_t step; from[step = strcspn(from, "/")] && strncmp(from, path, step + 1) == 0;) {
        from += step + 1;
        path += step + 1;
    }
    AUTO_BUFFER struct buffer relative = {0};
    for (; (from = strchr(from, '/')); from++)
        buffer_add_text(&relative, "../");
    buffer_add_text(&relative, *path ? path : ".");
    return arena_text(relative.data);
}

static void count_trap(struct link_pass *pass, const struct walk_entry *entry, const char *target)
{
    if (!(target && links_make_relative(pass->sweep, pass->folder, entry->path, target)))
        pass->traps += is_sandboxes(pass, entry, target) && is_own_trap(pass, entry, target);
}

/* Nothing is replaced yet, as a link may lead through one that has yet to be made relative. */
static void inspect(struct link_pass *pass, const struct walk_entry *entry, const char *target)
{
    if (!is_sandboxes(pass, entry, target)) {
        pass->saw_others_trap =
            pass->saw_others_trap ||
            (target && link_judge(&pass->rules, entry, target, LINK_MAX_STEPS, NULL).trap);
        return;
    }
    struct spot spot = spot_of(pass, entry);
    const char *relative =
        target ? links_make_relative(pass->sweep, pass->folder, entry->path, target) : NULL;
    if (relative)
        remedy_repoint(pass->sweep, &spot, S_IFLNK, relative);
    pass->traps += relative || pass->traps || is_own_trap(pass, entry, target);
    pass->kept_link |= target != NULL;
}

static void trace_trap(struct link_pass *pass, const struct walk_entry *entry, const char *target)
{
    if (target && !is_sandboxes(pass, entry, target) &&
        link_judge(&pass->rules, entry, target, LINK_MAX_STEPS, NULL).trap)
        link_judge(&pass->rules, entry, target, LINK_MAX_STEPS, &pass->leads_to_trap);
}

/* An inner link of the sandbox's is a trap too if it turns someone else's link outward. */
static void disarm(struct link_pass *pass, const struct walk_entry *entry, const char *target)
{
    struct spot spot = spot_of(pass, entry);
    struct stat status;
    if (is_sandboxes(pass, entry, target) &&
        (is_own_trap(pass, entry, target) ||
         (pass->leads_to_trap.count &&
          fstatat(entry->dir, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
          table_find(&pass->leads_to_trap, table_key_of_inode(&status)))))
        remedy_placeholder(pass->sweep, &spot, target);
}

static void note_repository(struct link_pass *pass, const struct walk_entry *entry)
{
    const char *path = path_from(pass->folder->source, entry->path);
    const char *folder = path_parent(path);
    struct spot spot = spot_of(pass, entry);
    if (strlen(folder) <= LONGEST_REPOSITORY && entry->depth <= DEEPEST_REPOSITORY)
        buffer_add(&pass->folder->repositories, folder, strlen(folder) + 1);
    else if (entry->type == DT_DIR)
        return; /* renamed, it would escape the rest of the walk; the HEAD in it has its turn */
    else if (pass->handle == remember)
        table_add(&pass->sweep->before, key_of(0, path));
    else if (pass->handle == inspect && !table_find(&pass->sweep->before, key_of(0, path)))
        remedy_refuse(pass->sweep, &spot, "a repository that lies too deep to be checked");
}

/* Without root, a workload could hide a trap in a folder that its owner may not read. */
static void make_readable(const struct link_pass *pass, int dir, const char *name)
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
    struct link_pass *pass = owner;
    if (++pass->visited % ENTRIES_PER_UPDATE == 0)
        claims_update(&pass->sweep->claims);
    if (entry->first && note_ancestor(pass, entry) < 0)
        return WALK_FAIL;
    if (entry->type == DT_DIR)
        make_readable(pass, entry->dir, entry->name);

    struct arena_mark mark = arena_mark();
    if (pass->sweep->guards_git && git_marks_repository(entry->name))
        note_repository(pass, entry);
    const char *target = entry->type == DT_LNK ? link_target(entry->dir, entry->name) : NULL;
    if (target || entry->type == DT_FIFO) {
        pass->handle(pass, entry, target);
    } else if (entry->type == DT_LNK && errno != ENOENT && errno != EINVAL && errno != EACCES) {
        error_set(errno, "read the link %.200s", entry->path);
        remedy_failed(pass->sweep, pass->folder);
    }
    arena_release(mark);
    return entry->type == DT_DIR && pass->only.count &&
                   !table_find(&pass->only, key_of(0, entry->path))
               ? WALK_SKIP
               : WALK_ENTER;
}

static void walk_folder(struct link_pass *pass, handler *handle)
{
    struct sweep *sweep = pass->sweep;
    pass->rules = (struct link_rules){pass->folder->top, sweep->rootfs, sweep->started_ns};
    pass->handle = handle;
    pass->steps_left = SPARE_STEPS;
    buffer_free(&pass->folder->repositories);
    make_readable(pass, pass->folder->fd, "");
    if (walk_tree(pass->folder->fd, WALK_CROSS_MOUNTS | WALK_SKIP_FORBIDDEN, visit, pass) < 0)
        remedy_failed(sweep, pass->folder);
    buffer_free(&pass->ancestors);
}

static void add_with_ancestors(struct key_table *folders, const char *path)
{
    for (size_t end = strlen(path) + 1; end-- > 0;)
        if ((end == 0 || path[end] == '/') && (*table_add(folders, table_key(0, path, end)))++)
            return;
}

void links_remember(struct sweep *sweep, struct swept_folder *folder)
{
    struct link_pass pass = {.sweep = sweep, .folder = folder};
    EACH(path, folder->notable)
        add_with_ancestors(&pass.only, *path);
    walk_folder(&pass, remember);
    table_free(&pass.only);
}

size_t links_count_traps(struct sweep *sweep, struct swept_folder *folder)
{
    struct link_pass pass = {.sweep = sweep, .folder = folder};
    walk_folder(&pass, count_trap);
    return pass.traps;
}

void links_sweep(struct sweep *sweep, struct swept_folder *folder)
{
    struct link_pass pass = {.sweep = sweep, .folder = folder};
    walk_folder(&pass, inspect);
    claims_update(&sweep->claims); /* the links that were made relative are the sandbox's too */
    if (pass.traps)
        walk_folder(&pass, disarm);
    if (pass.kept_link && (pass.saw_others_trap || pass.traps))
        walk_folder(&pass, trace_trap);
    if (pass.leads_to_trap.count)
        walk_folder(&pass, disarm);
    table_free(&pass.leads_to_trap);
}
