#include "lib/kernel/image.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

enum {
    MAX_LINKS = 40,   /* as in the kernel */
    MAX_STEPS = 1024, /* bounds the work that an image's links can ask for */
    MAX_MADE = 128,
};

int image_open(int root, const char *path, int flags)
{
    return open_resolved(root, path, flags, 0, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
}

const char *image_resolve(int root, const char *path)
{
    AUTO_CLOSE int plain = image_open(root, path, O_PATH);
    if (plain >= 0 || errno != ELOOP)
        return path_clean(path);

    const char *done = "/";
    for (int links = 0, steps = 0; *(path += strspn(path, "/")); steps++) {
        /* Giving up leaves a link in the answer, so opening it fails. */
        if (links > MAX_LINKS || steps > MAX_STEPS)
            return path_clean(path_from(done, path));
        size_t size = strcspn(path, "/");
        const char *next = path_clean(path_from(done, arena_copy(path, size)));
        AUTO_CLOSE int link = image_open(root, next, O_PATH | O_NOFOLLOW);
        const char *target = link < 0 ? NULL : read_link(link, "");
        path += size;
        if (target) {
            path = arena_format("%s%s", target, path);
            next = *target == '/' ? "/" : done;
            links++;
        }
        done = next;
    }
    return done;
}

static int make(int root, const char *path, mode_t type, int depth)
{
    int found = image_open(root, path, O_PATH | O_NOFOLLOW);
    if (found >= 0 || errno != ENOENT || depth > MAX_MADE || text_equal(path, "/"))
        return found;
    AUTO_CLOSE int parent = make(root, path_parent(path), S_IFDIR, depth + 1);
    if (parent < 0)
        return -1;
    const char *name = path_name(path);
    int made =
        S_ISDIR(type) ? mkdirat(parent, name, 0755) : mknodat(parent, name, S_IFREG | 0644, 0);
    return made < 0 && errno != EEXIST ? -1 : image_open(parent, name, O_PATH | O_NOFOLLOW);
}

int image_make(int root, const char *path, mode_t type)
{
    return make(root, path, type, 0);
}

bool is_kernel_filesystem(unsigned long type)
{
    enum { /* which the headers do not name */
        CONFIGFS = 0x62656570,
        FUSECTL = 0x65735543,
        RPC_PIPEFS = 0x67596969,
        NFSD = 0x6e667364,
    };
    static const unsigned long types[] = {
        PROC_SUPER_MAGIC,
        SYSFS_MAGIC,
        CGROUP_SUPER_MAGIC,
        CGROUP2_SUPER_MAGIC,
        DEVPTS_SUPER_MAGIC,
        DEBUGFS_MAGIC,
        TRACEFS_MAGIC,
        SECURITYFS_MAGIC,
        BPF_FS_MAGIC,
        NSFS_MAGIC,
        SELINUX_MAGIC,
        SMACK_MAGIC,
        EFIVARFS_MAGIC,
        PSTOREFS_MAGIC,
        BINFMTFS_MAGIC,
        CONFIGFS,
        FUSECTL,
        RPC_PIPEFS,
        NFSD,
    };
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (type == types[i])
            return true;
    return false;
}

int image_read_found(int found, struct stat *file)
{
    struct statfs filesystem;
    if (found < 0 || fstat(found, file) < 0 || fstatfs(found, &filesystem) < 0)
        return -1;
    /* Merely opening a device or a FIFO can act or hang, and so can reading /proc/kmsg. */
    errno = EINVAL;
    if (!S_ISREG(file->st_mode) || is_kernel_filesystem((unsigned long)filesystem.f_type))
        return -1;
    return reopen_fd(found, O_RDONLY | O_NONBLOCK); /* a lease fails it at once */
}

int image_open_file(int root, const char *path, struct stat *file)
{
    AUTO_CLOSE int found = open_in_root(root, path, O_PATH);
    return image_read_found(found, file);
}

int image_find_public(int root, const char *path, struct stat *file)
{
    strings names = strings_split(image_resolve(root, path), "/");
    AUTO_CLOSE int found = image_open(root, "/", O_PATH);
    EACH(name, names) {
        AUTO_CLOSE int folder = take_fd(&found);
        if ((found = image_open(folder, *name, O_PATH)) < 0 || fstat(found, file) < 0)
            return -1;
        mode_t needed = S_ISDIR(file->st_mode) ? 0111 : 0444;
        errno = EACCES;
        if ((file->st_mode & needed) != needed)
            return -1;
    }
    return take_fd(&found);
}

int image_open_public(int root, const char *path, struct stat *file)
{
    AUTO_CLOSE int found = image_find_public(root, path, file);
    return image_read_found(found, file);
}
