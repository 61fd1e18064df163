#include "workers/folders/sweep/claims.h"

#include <string.h>
#include <strings.h>
#include <sys/fanotify.h>
#include <unistd.h>

#include "base/fd.h"
#include "lib/kernel/fanotify.h"
#include "lib/kernel/mount_table.h"
#include "workers/folders/inode.h"

#ifndef FAN_REPORT_TARGET_FID
#define FAN_REPORT_TARGET_FID 0x1000
#endif

enum {
    MAX_CLAIMS = 3 << 17, /* 8 MB of table */
    MAX_EVENTS_AT_ONCE = 1 << 20,
    MAX_CLIMB = 64,
    EVENT_BYTES = 16 << 10,
    LARGEST_EVENT = 1024,
};

union handle {
    struct file_handle head;
    char bytes[sizeof(struct file_handle) + MAX_HANDLE_SZ];
};

struct claim_event {
    bool moved, written;
    const void *filesystem;
    struct file_handle *dir;
    const char *name;
    const struct file_handle *file; /* NULL before Linux 5.17 */
};

static int handle_of(int dir, const char *name, union handle *handle)
{
    int mount;
    handle->head.handle_bytes = MAX_HANDLE_SZ;
    return name_to_handle_at(dir, name, &handle->head, &mount, AT_EMPTY_PATH);
}

static size_t handle_size(const struct file_handle *handle)
{
    return sizeof *handle + handle->handle_bytes;
}

static uint64_t handle_key(const struct file_handle *handle)
{
    return table_key(0, handle, handle_size(handle));
}

/* An inode's number is soon used again; its handle is not. */
static uint64_t file_key(const struct stat *dir, const union handle *file)
{
    return table_key(dir->st_dev, file, handle_size(&file->head));
}

/* Stands for one of the names of a file that has several. */
static uint64_t name_key(const struct stat *dir, const char *name, const union handle *file)
{
    return table_key(file_key(dir, file) ^ table_key_of_inode(dir), name, strlen(name));
}

void claims_open(struct claims *claims)
{
    *claims = (struct claims){.group = -1};
    if (geteuid() != 0)
        return;
    mount_table_forget(); /* the start may have waited long for admission */
    unsigned flags = FAN_REPORT_DFID_NAME;
    claims->group = fanotify_open(flags | FAN_REPORT_FID | FAN_REPORT_TARGET_FID, O_RDONLY);
    if (claims->group < 0 && errno == EINVAL)
        claims->group = fanotify_open(flags, O_RDONLY);
}

static bool can_open_by_handle(int folder)
{
    union handle handle;
    AUTO_CLOSE int opened = handle_of(folder, "", &handle) < 0
                                ? -1
                                : open_by_handle_at(folder, &handle.head, O_PATH | O_CLOEXEC);
    return opened >= 0;
}

static bool watch_tree(struct claims *claims, int folder)
{
    struct statx place;
    struct stat top;
    struct statfs filesystem;
    if (statx(folder, "", AT_EMPTY_PATH, STATX_MNT_ID, &place) < 0 || fstat(folder, &top) < 0)
        return false;
    /* A btrfs subvolume shares its mount, but has a device of its own and may refuse a mark. */
    EACH(mount, claims->mounts)
        if (mount->id == place.stx_mnt_id && mount->device == top.st_dev) {
            table_add(&mount->tops, table_key_of_inode(&top));
            return true;
        }
    AUTO_CLOSE int fd = fcntl(folder, F_DUPFD_CLOEXEC, 0);
    if (fd < 0 || fstatfs(fd, &filesystem) < 0 || !can_open_by_handle(fd) ||
        fanotify_mark(claims->group, FAN_MARK_ADD | FAN_MARK_FILESYSTEM,
                      FAN_CREATE | FAN_MOVED_TO | FAN_CLOSE_WRITE | FAN_ONDIR, fd, NULL) < 0)
        return false;
    struct watched_mount *mount = LIST_ADD(&claims->mounts);
    *mount =
        (struct watched_mount){place.stx_mnt_id, top.st_dev, filesystem.f_fsid, take_fd(&fd), {0}};
    table_add(&mount->tops, table_key_of_inode(&top));
    return true;
}

bool claims_watch(struct claims *claims, int folder, const char *path)
{
    if (claims->group < 0 || !watch_tree(claims, folder) || mount_table_read() < 0)
        return false;
    mount_entries below = mount_table_below(path);
    EACH(entry, below) {
        AUTO_CLOSE int inner = open_resolved(AT_FDCWD, (*entry)->point, O_RDONLY | O_DIRECTORY, 0,
                                             RESOLVE_NO_SYMLINKS);
        /* A mounted file can hold nothing. */
        if (inner < 0 ? errno != ENOTDIR : !watch_tree(claims, inner))
            return false;
    }
    return true;
}

/* The filesystem may hold the sandbox's scratch places too. In doubt, the answer is yes. */
static bool is_shared(const struct watched_mount *mount, int dir)
{
    char path[3 * MAX_CLIMB + 2] = ".", *end = path + 1;
    struct stat here, below = {0};
    for (int climbed = 0; climbed < MAX_CLIMB; climbed++, below = here) {
        if (fstatat(dir, path, &here, 0) < 0)
            return errno != ENOENT;
        if (table_find(&mount->tops, table_key_of_inode(&here)))
            return true;
        if (same_inode(&here, &below))
            return false;
        end = stpcpy(end, "/..");
    }
    return true;
}

static bool is_gone(void)
{
    return errno == ENOENT || errno == ESTALE || errno == ENOTDIR;
}

/* It brings no trap with it, so it is no reason for a walk. */
static bool is_plain(const struct stat *status, const struct claim_event *event)
{
    return S_ISREG(status->st_mode) || (S_ISDIR(status->st_mode) && !event->moved);
}

/* Some filesystems ignore case. */
static bool is_named(const struct claims *claims, const char *name)
{
    EACH(wanted, claims->names)
        if (strcasecmp(*wanted, name) == 0)
            return true;
    return false;
}

/*
 * Looks at what has the name now. If that came later, it has a later event. False if unsure.
 * Sets *idle if it is gone or plain, which it then is through every mount of that device.
 */
static bool claim_in(struct claims *claims, const struct watched_mount *mount,
                     const struct claim_event *event, bool *idle)
{
    AUTO_CLOSE int dir = open_by_handle_at(mount->fd, event->dir, O_PATH | O_CLOEXEC);
    struct stat status, parent;
    if (dir < 0 || fstatat(dir, event->name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return *idle = is_gone();
    bool named = is_named(claims, event->name);
    bool rewritten =
        event->written && S_ISREG(status.st_mode) && status.st_mode & (S_ISUID | S_ISGID);
    *idle = is_plain(&status, event) && !named && !rewritten;
    if (*idle || !is_shared(mount, dir))
        return true;

    union handle handle;
    AUTO_CLOSE int file = openat(dir, event->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (file < 0 || fstat(file, &status) < 0 || fstat(dir, &parent) < 0 ||
        handle_of(file, "", &handle) < 0)
        return is_gone();
    if (event->file && (event->file->handle_bytes != handle.head.handle_bytes ||
                        memcmp(event->file, &handle, handle_size(event->file)) != 0))
        return true;
    if (rewritten)
        drop_privilege_bits(file);
    if (S_ISDIR(status.st_mode) && event->moved)
        *table_add(&claims->moved, file_key(&status, &handle)) = changed_ns(&status);
    if (!S_ISDIR(status.st_mode) || named)
        table_add(&claims->made, status.st_nlink == 1 ? file_key(&parent, &handle)
                                                      : name_key(&parent, event->name, &handle));
    claims->news |= named || !is_plain(&status, event);
    return claims->made.count + claims->moved.count < MAX_CLAIMS;
}

/* A repository that someone else makes or moves in is as open to the sandbox as any other, and only
 * a walk finds it. */
static void note_others(struct claims *claims, const struct claim_event *event, bool is_folder)
{
    if (!event->dir || !(is_named(claims, event->name) || (is_folder && event->moved)))
        return;
    EACH(mount, claims->mounts) {
        if (claims->news || memcmp(event->filesystem, &mount->filesystem, sizeof(fsid_t)) != 0)
            continue;
        AUTO_CLOSE int dir = open_by_handle_at(mount->fd, event->dir, O_PATH | O_CLOEXEC);
        claims->news = dir < 0 ? !is_gone() : is_shared(mount, dir);
    }
}

static bool take_event(struct claims *claims, char *record, size_t size)
{
    struct fanotify_event_metadata head; /* copied, since records are aligned to 4 bytes only */
    memcpy(&head, record, sizeof head);
    if (head.mask & FAN_Q_OVERFLOW)
        return false;

    struct claim_event event = {.moved = head.mask & FAN_MOVED_TO,
                                .written = head.mask & FAN_CLOSE_WRITE};
    for (size_t at = head.metadata_len; at < size;) {
        struct fanotify_event_info_fid *info = (void *)(record + at);
        struct file_handle *handle = (void *)info->handle;
        at += info->hdr.len;
        if (info->hdr.info_type == FAN_EVENT_INFO_TYPE_FID) {
            event.file = handle;
        } else if (info->hdr.info_type == FAN_EVENT_INFO_TYPE_DFID_NAME) {
            event.filesystem = &info->fsid;
            event.dir = handle;
            event.name = (const char *)handle + handle_size(handle);
        }
    }
    bool by_sandbox = head.pid != 0;
    if (event.file && event.dir &&
        (authors_care_for(event.name) ||
         (claims->authors.hosts.count && (by_sandbox || event.written))))
        authors_note(&claims->authors, event.name,
                     (struct file_event){by_sandbox, head.mask & FAN_CREATE, event.written,
                                         handle_key(event.file), handle_key(event.dir)});
    if (!by_sandbox)
        note_others(claims, &event, head.mask & FAN_ONDIR);
    /* A file that has no name by now comes with no folder. */
    if (!by_sandbox || (!event.dir && head.mask == FAN_CLOSE_WRITE))
        return true;

    const struct watched_mount *placed = NULL;
    bool idle = false;
    EACH(mount, claims->mounts) {
        if (!event.dir || memcmp(event.filesystem, &mount->filesystem, sizeof(fsid_t)) != 0)
            continue;
        if (placed && idle && mount->device == placed->device)
            continue;
        if (!claim_in(claims, mount, &event, &idle))
            return false;
        placed = mount;
    }
    return placed;
}

static bool take_events(struct claims *claims)
{
    _Alignas(uint64_t) char records[EVENT_BYTES];
    for (size_t taken = 0; taken < MAX_EVENTS_AT_ONCE;) {
        ssize_t size = read(claims->group, records, sizeof records);
        if (size < 0)
            return errno == EAGAIN;
        for (char *record = records; record < records + size; taken++) {
            uint32_t record_size;
            memcpy(&record_size, record, sizeof record_size);
            if (!take_event(claims, record, record_size))
                return false;
            record += record_size;
        }
        if (size < EVENT_BYTES - LARGEST_EVENT)
            return true;
    }
    return false;
}

void claims_update(struct claims *claims)
{
    if (claims->group < 0 || take_events(claims))
        return;
    close_fd(&claims->group);
    claims_release(claims);
}

bool claims_made(const struct claims *claims, int dir, const char *name)
{
    union handle handle;
    struct stat parent;
    if (!claims->made.count || fstat(dir, &parent) < 0 || handle_of(dir, name, &handle) < 0)
        return false;
    return table_find(&claims->made, file_key(&parent, &handle)) ||
           table_find(&claims->made, name_key(&parent, name, &handle));
}

uint64_t claims_moved_by(const struct claims *claims, int dir)
{
    union handle handle;
    struct stat status;
    if (!claims->moved.count || fstat(dir, &status) < 0 || handle_of(dir, "", &handle) < 0)
        return 0;
    const uint64_t *time = table_find(&claims->moved, file_key(&status, &handle));
    return time ? *time : 0;
}

bool claims_host_wrote(struct claims *claims, int dir, const char *name)
{
    union handle file, folder;
    if (claims->group < 0 || handle_of(dir, name, &file) < 0 || handle_of(dir, "", &folder) < 0 ||
        !authors_is_hosts(&claims->authors, handle_key(&file.head), handle_key(&folder.head)))
        return false;
    /* The kernel grants this lease only if no one has the file open for writing. */
    AUTO_CLOSE int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return false;
    close_fd(&fd);
    claims_update(claims);
    return authors_is_hosts(&claims->authors, handle_key(&file.head), handle_key(&folder.head));
}

void claims_release(struct claims *claims)
{
    EACH(mount, claims->mounts) {
        close_fd(&mount->fd);
        table_free(&mount->tops);
    }
    table_free(&claims->made);
    table_free(&claims->moved);
    authors_free(&claims->authors);
}
