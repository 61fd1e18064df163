/*
 * Gives the workload those files of its scratch places that an id-mapped mount does not. Owners are
 * changed through the sandbox's own mounts, and only ever on the container's own layer.
 */
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/key_table.h"
#include "base/walk.h"
#include "lib/kernel/image.h"
#include "monitor/run.h"

enum {
    SAMPLE_SIZE = 128,
    SAMPLE_DEPTH = 2,
    SMALL_FILE = 1 << 20,
    WORTH_THREADS = 64, /* files to change */
    MAX_THREADS = 4,
};

#define COPY_NAME ".agentsbx-copy"

struct claim {
    int place;
    uid_t uid;
    gid_t gid;
    uid_t own_on_disk; /* the owner that the walked folder shows for the workload's files */
    size_t sampled, changed;
    /* Each thread walks the whole place, and changes the entries of its own part of the folders. */
    size_t part, parts;
    struct stat folder_before;
    int copying_in; /* the folder that last got a copy, or -1. It gets its times back afterwards. */
    bool in_image;  /* the walk is of the place itself, not of the own layer under it */
    bool found_others, folder_is_mine;
    char failure[ERROR_MAX];
};

static int take_over(const struct claim *claim, int fd)
{
    return fchownat(fd, "", claim->uid, claim->gid, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);
}

/* A file that not even its owner may write, such as an object of git's, is not worth a copy. */
static bool is_frozen(mode_t mode)
{
    return S_ISREG(mode) && !(mode & S_IWUSR) && (mode & S_IROTH);
}

/* The copy must lack no extended attribute, and inherit none but the mount's label. */
static bool lacks_no_attribute(int copy, int source)
{
    ssize_t names = flistxattr(source, NULL, 0);
    return names == flistxattr(copy, NULL, 0) && names <= (ssize_t)sizeof "security.selinux";
}

static void leave_folder(struct claim *claim)
{
    const struct stat *before = &claim->folder_before;
    if (claim->copying_in >= 0)
        futimens(claim->copying_in, (struct timespec[]){before->st_atim, before->st_mtim});
    close_fd(&claim->copying_in);
}

/* To change an owner, overlayfs copies the file up and waits for the disk, which for a small file
 * takes over ten times as long as putting a copy in its place. False if the file is still there. */
static bool replace_by_copy(struct claim *claim, const struct walk_entry *entry, int fd,
                            const struct stat *file)
{
    if (!S_ISREG(file->st_mode) || file->st_size > SMALL_FILE)
        return false;
    if (claim->copying_in < 0 && (fstat(entry->dir, &claim->folder_before) < 0 ||
                                  (claim->copying_in = fcntl(entry->dir, F_DUPFD_CLOEXEC, 0)) < 0))
        return false;
    AUTO_CLOSE int copy = openat(entry->dir, COPY_NAME, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                 file->st_mode & ACCESSPERMS);
    if (copy < 0)
        return false;
    AUTO_CLOSE int source = reopen_fd(fd, O_RDONLY | O_NONBLOCK);
    bool replaced = source >= 0 && lacks_no_attribute(copy, source) &&
                    sendfile(copy, source, NULL, (size_t)file->st_size) == file->st_size &&
                    take_over(claim, copy) == 0 &&
                    futimens(copy, (struct timespec[]){file->st_atim, file->st_mtim}) == 0 &&
                    renameat(entry->dir, COPY_NAME, entry->dir, entry->name) == 0;
    if (!replaced)
        unlinkat(entry->dir, COPY_NAME, 0);
    return replaced;
}

/* The workload may be running and swapping links in, so no link is followed and no mount entered.
 */
static enum walk_next claim_entry(void *owner, const struct walk_entry *entry)
{
    struct claim *claim = owner;
    struct stat walked, file;
    if (entry->first)
        leave_folder(claim);
    if (entry->type == DT_CHR ||
        fstatat(entry->dir, entry->name, &walked, AT_SYMLINK_NOFOLLOW) < 0 ||
        walked.st_uid == claim->own_on_disk || (claim->in_image && is_frozen(walked.st_mode)))
        return WALK_ENTER;
    AUTO_CLOSE int fd = open_resolved(claim->place, entry->path, O_PATH | O_NOFOLLOW, 0,
                                      RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
    if (fd < 0 || fstat(fd, &file) < 0)
        return WALK_SKIP;
    if (file.st_uid == claim->uid)
        claim->own_on_disk = walked.st_uid;
    else if (!(claim->in_image && replace_by_copy(claim, entry, fd, &file)) &&
             take_over(claim, fd) < 0 && errno != ENOENT)
        return fail_errno("give %s to the workload", entry->path);
    claim->changed++;
    return WALK_ENTER;
}

static enum walk_next claim_first_entries(void *owner, const struct walk_entry *entry)
{
    struct claim *claim = owner;
    return claim->changed == WORTH_THREADS ? fail("it is large") : claim_entry(claim, entry);
}

static enum walk_next claim_own_part(void *owner, const struct walk_entry *entry)
{
    struct claim *claim = owner;
    if (entry->first)
        claim->folder_is_mine =
            table_key(0, entry->path, entry->path_size - strlen(entry->name)) % claim->parts ==
            claim->part;
    if (claim->folder_is_mine)
        return claim_entry(claim, entry);
    return entry->path_size < PATH_MAX ? WALK_ENTER : WALK_SKIP;
}

static void *walk_own_part(void *owner)
{
    struct claim *claim = owner;
    if (walk_tree(claim->place, 0, claim_own_part, claim) < 0)
        snprintf(claim->failure, sizeof claim->failure, "%s", error_text());
    leave_folder(claim);
    return NULL;
}

static int claim_in_parts(const struct claim *whole)
{
    struct claim parts[MAX_THREADS];
    pthread_t threads[MAX_THREADS] = {0};
    bool started[MAX_THREADS];
    long cpus = sysconf(_SC_NPROCESSORS_ONLN);
    size_t count = cpus < 1 ? 1 : cpus < MAX_THREADS ? (size_t)cpus : MAX_THREADS;
    for (size_t i = 0; i < count; i++) {
        parts[i] = *whole;
        parts[i].part = i;
        parts[i].parts = count;
        started[i] = i && pthread_create(&threads[i], NULL, walk_own_part, &parts[i]) == 0;
    }
    int result = 0;
    for (size_t i = 0; i < count; i++) {
        if (started[i])
            pthread_join(threads[i], NULL);
        else
            walk_own_part(&parts[i]);
        if (parts[i].failure[0])
            result = fail("%s", parts[i].failure);
    }
    return result;
}

static enum walk_next sample_entry(void *owner, const struct walk_entry *entry)
{
    struct claim *claim = owner;
    struct statx file;
    if (statx(entry->dir, entry->name, AT_SYMLINK_NOFOLLOW, STATX_UID | STATX_MODE, &file) == 0 &&
        !(file.stx_attributes & STATX_ATTR_MOUNT_ROOT) && !is_frozen(file.stx_mode))
        claim->found_others = file.stx_uid != claim->uid;
    if (claim->found_others || ++claim->sampled == SAMPLE_SIZE)
        return fail("the sample is complete");
    return entry->depth < SAMPLE_DEPTH && entry->name[0] != '.' ? WALK_ENTER : WALK_SKIP;
}

/* A mapped mount stands for one owner. Whether the image has others there is judged by a sample,
 * since looking at every file would cost more than the rest of the start. */
static int claim_images_files(struct claim claim, bool unmapped)
{
    if (!unmapped)
        walk_tree(claim.place, 0, sample_entry, &claim);
    claim.own_on_disk = claim.uid;
    claim.in_image = true;
    claim.changed = 0;
    if (!unmapped && !claim.found_others)
        return 0;
    mode_t mask = umask(0); /* so that each copy is made with its final mode */
    int result = walk_tree(claim.place, 0, claim_first_entries, &claim);
    leave_folder(&claim);
    if (result < 0 && claim.changed == WORTH_THREADS)
        result = claim_in_parts(&claim);
    umask(mask);
    return result;
}

/* An inner place is the workload's to remove or replace. By moving the folder above a share, it
 * can even bring that share to this path. */
static bool is_on_root(const struct run *run, int place)
{
    struct stat folder, top;
    return fstat(place, &folder) == 0 && S_ISDIR(folder.st_mode) &&
           fstat(run->sandbox->ready[READY_ROOT], &top) == 0 && folder.st_dev == top.st_dev;
}

static int claim_place(const struct run *run, int layer, const char *path)
{
    const struct plan *plan = run->plan;
    struct stat folder;
    int root = run->sandbox->ready[READY_ROOT];
    AUTO_CLOSE int place =
        run_is_main(run) ? image_make(root, path, S_IFDIR) : image_open(root, path, O_PATH);
    if (!is_on_root(run, place) || fstat(place, &folder) < 0)
        return 0;
    struct claim claim = {place, plan->main.host_uid, plan->main.host_gid, .own_on_disk = -1U,
                          .copying_in = -1};
    if (!(folder.st_mode & S_IWOTH) && folder.st_uid != claim.uid && take_over(&claim, place) < 0)
        return fail_errno("give %s to the workload", path);

    /* The own layer holds what the engine has copied in, such as by `docker cp`. */
    AUTO_CLOSE int copied = image_open(layer, path, O_PATH | O_DIRECTORY);
    if (copied >= 0 && walk_tree(copied, 0, claim_entry, &claim) < 0)
        return -1;
    return run_is_main(run) && plan->root_replaced
               ? claim_images_files(claim, run->sandbox->scratch_is_unmapped)
               : 0;
}

int scratch_claim(const struct run *run)
{
    if (!run->plan->claims.count)
        return 0;
    AUTO_CLOSE int layer = open(run->plan->own_layer, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (layer < 0)
        return fail_errno("open the container's own layer");
    EACH(path, run->plan->claims)
        if (claim_place(run, layer, *path) < 0)
            return -1;
    return 0;
}

struct leaving {
    int place;
    uid_t returned; /* the owner whose files go back to root, or -1 */
};

/* As through an id-mapped mount, so that a committed image has root's files where it had them. */
static void return_to_root(const struct leaving *leaving, int fd)
{
    struct stat file;
    if (leaving->returned != -1U && fstat(fd, &file) == 0 && file.st_uid == leaving->returned)
        (void)!fchownat(fd, "", 0, 0, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW);
}

/* A file that was opened for writing is on the own layer. The kernel takes its setuid bit on a
 * write, but not on one through mmap. */
static enum walk_next disarm_entry(void *owner, const struct walk_entry *entry)
{
    const struct leaving *leaving = owner;
    struct stat file;
    bool is_armed = entry->type == DT_REG &&
                    fstatat(entry->dir, entry->name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
                    file.st_mode & (S_ISUID | S_ISGID);
    if (!is_armed && leaving->returned == -1U)
        return WALK_ENTER;
    AUTO_CLOSE int fd = open_resolved(leaving->place, entry->path, O_PATH | O_NOFOLLOW, 0,
                                      RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
    /* One that lies too deep to be named is changed on the layer, which is what a commit reads. */
    if (fd < 0 && errno == ENAMETOOLONG)
        fd = openat(entry->dir, entry->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (is_armed && fd >= 0 && drop_privilege_bits(fd) < 0)
        return fail_errno("take the setuid bit from %.200s", entry->path);
    return_to_root(leaving, fd);
    return WALK_ENTER;
}

int scratch_disarm(const struct run *run)
{
    AUTO_CLOSE int layer =
        run->plan->claims.count ? open(run->plan->own_layer, O_PATH | O_CLOEXEC) : -1;
    EACH(path, run->plan->claims) {
        AUTO_CLOSE int written = image_open(layer, *path, O_PATH | O_DIRECTORY);
        AUTO_CLOSE int place = image_open(run->sandbox->ready[READY_ROOT], *path, O_PATH);
        bool returns = run_is_main(run) && run->plan->root_replaced &&
                       run->sandbox->scratch_is_unmapped && is_on_root(run, place);
        struct leaving leaving = {place, returns ? run->plan->main.host_uid : -1U};
        if (written >= 0 && walk_tree(written, 0, disarm_entry, &leaving) < 0)
            return -1;
        return_to_root(&leaving, place);
    }
    return 0;
}
