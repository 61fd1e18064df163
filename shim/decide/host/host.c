#include "decide/host/host.h"

#include <linux/magic.h>
#include <sched.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/places.h"
#include "base/walk.h"
#include "decide/host/answers.h"
#include "decide/host/privileged.h"
#include "lib/kernel/creds.h"
#include "lib/kernel/image.h"
#include "lib/kernel/mount_table.h"

enum {
    MAX_TEXT_BYTES = 4 << 20,
    SPARE_FILES = 512,
};

/* The last four are FUSE, CIFS, SMB2 and Ceph, which older headers do not name. */
static const unsigned long indirect_filesystems[] = {
    OVERLAYFS_SUPER_MAGIC,
    NFS_SUPER_MAGIC,
    V9FS_MAGIC,
    0x65735546,
    0xff534d42,
    0xfe534d42,
    0x00c36400,
};

static int describe(int fd, struct file_facts *out)
{
    struct statx file;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_MNT_ID, &file) < 0)
        return -1;
    out->exists = true;
    out->mode = file.stx_mode;
    out->uid = file.stx_uid;
    out->gid = file.stx_gid;
    out->device = makedev(file.stx_dev_major, file.stx_dev_minor);
    out->inode = file.stx_ino;
    out->mount_id = file.stx_mnt_id;
    return 0;
}

static int look(const char *path, struct file_facts *out)
{
    struct statfs filesystem;
    *out = (struct file_facts){0};
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0 || describe(fd, out) < 0 || fstatfs(fd, &filesystem) < 0 ||
        !(out->path = fd_path(fd)))
        return fail_errno("%s", path);
    out->is_privileged = file_is_privileged(out->path, out->mode);
    out->on_kernel_filesystem = is_kernel_filesystem((unsigned long)filesystem.f_type);
    for (size_t i = 0; i < COUNT_OF(indirect_filesystems); i++)
        out->on_indirect_filesystem |= (unsigned long)filesystem.f_type == indirect_filesystems[i];
    return 0;
}

static mode_t entry_type(const char *path)
{
    struct stat file;
    if (lstat(path, &file) == 0)
        return file.st_mode & S_IFMT;
    /* What cannot be looked at is taken to be there, so that it is guarded. */
    return errno == ENOENT || errno == ENOTDIR ? 0 : S_IFREG;
}

static int open_root(const char *root)
{
    return root ? open(root, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
}

static const char *read_text(const char *root, const char *path,
                             int (*open_file)(int root, const char *path, struct stat *file))
{
    struct stat file;
    AUTO_BUFFER struct buffer text = {0};
    AUTO_CLOSE int top = open_root(root);
    AUTO_CLOSE int fd = top < 0 ? -1 : open_file(top, path, &file);
    return fd < 0 || read_all(fd, MAX_TEXT_BYTES, &text) < 0 ? NULL
                                                             : arena_copy(text.data, text.size);
}

/* The text ends up in files that the workload reads, and /etc/passwd could lead to /etc/shadow. */
static const char *read_in_image(const char *root, const char *path)
{
    return read_text(root, path, image_open_public);
}

static const char *read_on_host(const char *path)
{
    return read_text("/", path, image_open_file);
}

static struct file_facts look_in_image(const char *root, const char *path)
{
    AUTO_CLOSE int top = open_root(root);
    struct file_facts facts = {.path = path_clean(path)};
    AUTO_CLOSE int fd = top < 0 ? -1 : image_open(top, path, O_PATH);
    if (top >= 0 && fd < 0 && (errno == ELOOP || !text_equal(path, facts.path))) {
        facts.path = image_resolve(top, path);
        fd = image_open(top, facts.path, O_PATH);
    }
    if (fd >= 0)
        describe(fd, &facts);
    return facts;
}

static enum walk_next stop_at_first(void *owner, const struct walk_entry *entry)
{
    (void)owner;
    return fail("%s is there", entry->name);
}

static bool is_empty_in_image(const char *root, const char *path)
{
    AUTO_CLOSE int top = open_root(root);
    AUTO_CLOSE int folder = top < 0 ? -1 : image_open(top, path, O_PATH | O_DIRECTORY);
    return folder >= 0 && walk_tree(folder, 0, stop_at_first, NULL) == 0;
}

static const char *own_layer(const struct file_facts *root)
{
    struct statfs filesystem;
    if (statfs(root->path, &filesystem) < 0 || filesystem.f_type != OVERLAYFS_SUPER_MAGIC)
        return NULL;
    /* Docker and Podman keep it next door, which spares reading a table that grows with the host.
     */
    const char *beside = path_from(path_parent(root->path), "diff");
    if (text_equal(path_name(root->path), "merged") && S_ISDIR(entry_type(beside)))
        return beside;

    const struct mount_entry *mount =
        mount_table_read() < 0 ? NULL : mount_table_find(root->mount_id);
    if (!mount || !text_equal(mount->point, root->path) || !text_equal(mount->root, "/"))
        return NULL;
    const char *upper = mount_entry_option(mount, "upperdir");
    return upper && upper[0] == '/' && S_ISDIR(entry_type(upper)) ? upper : NULL;
}

struct top_listing {
    const char *own_layer;
    top_entries *entries;
};

static bool lacks_attribute(const char *path, const char *name)
{
    return lgetxattr(path, name, NULL, 0) < 0 && errno == ENODATA;
}

/* overlayfs marks what it has copied from the image with the file's origin. */
static enum walk_next note_top_entry(void *owner, const struct walk_entry *entry)
{
    struct top_listing *listing = owner;
    const char *own = path_from(listing->own_layer, entry->name);
    *LIST_ADD(listing->entries) = (struct top_entry){
        path_from("/", entry->name), lacks_attribute(own, "trusted.overlay.origin") &&
                                         lacks_attribute(own, "user.overlay.origin")};
    return WALK_SKIP;
}

static int list_top(const char *root, const char *own_layer, top_entries *out)
{
    AUTO_CLOSE int top = open_root(root);
    return top < 0 ? fail_errno("open %s", root)
                   : walk_tree(top, 0, note_top_entry, &(struct top_listing){own_layer, out});
}

static uint64_t highest_rlimit(int resource)
{
    struct rlimit limit = {0};
    getrlimit(resource, &limit);
    /* Without root, the workload's descriptors in flight count against the runtime's own limit. */
    if (resource == RLIMIT_NOFILE && geteuid() != 0)
        return limit.rlim_max -
               (limit.rlim_max / 2 < SPARE_FILES ? limit.rlim_max / 2 : SPARE_FILES);
    if (limit.rlim_max == RLIM_INFINITY || !creds_have("CAP_SYS_RESOURCE"))
        return limit.rlim_max;
    enum {
        DEFAULT_NR_OPEN = 1 << 20
    };
    return resource != RLIMIT_NOFILE          ? RLIM_INFINITY
           : limit.rlim_max > DEFAULT_NR_OPEN ? limit.rlim_max
                                              : DEFAULT_NR_OPEN;
}

static enum walk_next note_disk(void *disks, const struct walk_entry *entry)
{
    uint64_t major;
    uint64_t minor;
    /* A hidden disk is one path of a multipath device, and takes no setting. */
    const char *hidden = read_file_text(entry->dir, path_from(entry->name, "hidden"), 16);
    if (hidden && hidden[0] == '1')
        return WALK_SKIP;
    const char *device = read_file_text(entry->dir, path_from(entry->name, "dev"), 32);
    strings numbers = strings_split(device ? device : "", ":\n");
    if (numbers.count == 2 && text_to_number(numbers.items[0], &major) &&
        text_to_number(numbers.items[1], &minor))
        *LIST_ADD((disk_settings *)disks) =
            (struct disk_setting){.major = (int64_t)major, .minor = (int64_t)minor};
    return WALK_SKIP;
}

static disk_settings disks(void)
{
    disk_settings found = {0};
    AUTO_CLOSE int folder = open_root("/sys/block");
    if (folder >= 0)
        walk_tree(folder, 0, note_disk, &found);
    return found;
}

const struct host *host_survey(const char *state_root)
{
    cpu_set_t cpus;
    struct host *host = NEW(struct host);
    *host = (struct host){
        .look = look,
        .entry_type = entry_type,
        .origins = origins_find,
        .search = search_folder,
        .git_inputs = search_git_inputs,
        .read = read_on_host,
        .any_file = contents_any_file,
        .root_listens = pod_root_listens,
        .look_in_image = look_in_image,
        .read_in_image = read_in_image,
        .is_empty_in_image = is_empty_in_image,
        .own_layer = own_layer,
        .list_top = list_top,
        .find_pod = pod_find,
        .highest_rlimit = highest_rlimit,
        .disks = disks,
        .state_root = state_root,
        .private_paths = STRINGS(state_root, runtime_folder()),
        .binary = binary_path(),
        .cpu_count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (unsigned)CPU_COUNT(&cpus)
                                                                   : CPU_SETSIZE,
    };
    return host;
}

static int look_or_assume(const char *path, struct file_facts *out)
{
    if (look(path, out) == 0 || errno != ENOENT)
        return out->path ? 0 : -1;
    bool engine = text_after(path, "/proc/") && text_ends_with(path, "/exe");
    *out = (struct file_facts){.path = engine ? "/usr/bin/dockerd" : path_clean(path),
                               .mode = S_IFDIR | 0755};
    return 0;
}

static int search_if_there(const char *folder, const char *const *key_folders, bool writable,
                           struct folder_facts *out)
{
    return entry_type(folder) ? search_folder(folder, key_folders, writable, out) : 0;
}

static bool any_file_if_there(const char *path, size_t depth, file_test *test)
{
    return entry_type(path) && contents_any_file(path, depth, test);
}

const struct host *host_survey_assuming_files(const char *state_root)
{
    struct host *host = NEW(struct host);
    *host = *host_survey(state_root);
    host->look = look_or_assume;
    host->search = search_if_there;
    host->any_file = any_file_if_there;
    return host;
}
