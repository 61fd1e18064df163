#include "commands/sandbox/settings.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/walk.h"
#include "commands/sandbox/packaged.h"
#include "commands/sandbox/view.h"
#include "lib/kernel/image.h"

enum {
    MAX_FILE_BYTES = 4 << 20,
    WITH_CONTENTS = FNM_PATHNAME | FNM_LEADING_DIR, /* a folder's pattern covers all in it */
};

/* These are copied even if they were generated or edited, as they have no place for a secret. */
/* clang-format off */
static const char *const always[] = {
    "protocols", "services", "rpc", "mime.types", "timezone", "os-release", "shells", "papersize",
    "ssl/openssl.cnf", "crypto-policies", "fonts", "matplotlibrc", "java", "java-*-openjdk",
    "texmf", "xml", "sgml", NULL};

static const char *const never[] = {
    /* The sandbox has its own, or view.c shows the host's. */
    "passwd", "group", "hosts", "hostname", "resolv.conf", "localtime", "alternatives", "ssl/certs",
    "pki/ca-trust", "pki/tls/certs", ".host",
    /* These are for booting, logging in and administration. Each name costs a link at each start. */
    "*user.conf", "apparmor*", "bash_completion*", "cni", "containerd", "cron*", "dbus-1",
    "debconf.conf", "dhcp", "e2scrub.conf", "environment.d", "grub.d", "init.d", "initramfs-tools",
    "issue*", "kernel", "libaudit.conf", "logcheck", "logrotate*", "modprobe.d", "modules-load.d",
    "network", "PackageKit", "pam.*", "polkit-1", "rc?.d", "rmt", "rsyslog*", "security", "selinux",
    "sensors*", "skel", "sysctl.*", "systemd", "tmpfiles.d", "ucf.conf", "udev", "update-motd.d",
    NULL};
/* clang-format on */

struct copier {
    int folder;
    struct key_table packaged;
    strings links; /* relative to /etc, like every name here */
    void (*watch)(void *owner, const char *path);
    void *owner;
};

static int make_parents(const struct copier *copier, const char *name)
{
    for (const char *slash = name; (slash = strchr(slash + 1, '/'));) {
        const char *parent = arena_copy(name, (size_t)(slash - name));
        if (mkdirat(copier->folder, parent, 0755) == 0)
            copier->watch(copier->owner, path_from("/etc", parent));
        else if (errno != EEXIST)
            return -1;
    }
    return 0;
}

static int copy_file(const struct copier *copier, const struct walk_entry *entry)
{
    const char *path = path_from("/etc", entry->path);
    bool regardless = text_matches_any(entry->path, always, WITH_CONTENTS);
    if (!regardless && !packaged_has(&copier->packaged, path))
        return 0;
    if (regardless)
        copier->watch(copier->owner, path);
    struct stat file;
    AUTO_BUFFER struct buffer content = {0};
    AUTO_CLOSE int from = image_open_public(entry->dir, entry->name, &file);
    if (from < 0 || read_all(from, MAX_FILE_BYTES, &content) < 0 ||
        (!regardless && !packaged_is_unchanged(&copier->packaged, path, &content)))
        return 0;
    AUTO_CLOSE int to = make_parents(copier, entry->path) < 0
                            ? -1
                            : openat(copier->folder, entry->path,
                                     O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file.st_mode & 0755);
    /* Programs compare these times with those of their caches. */
    if (to < 0 || write_all(to, content.data, content.size) < 0 ||
        futimens(to, (const struct timespec[]){file.st_mtim, file.st_mtim}) < 0)
        return fail_errno("%s", path);
    return 0;
}

static enum walk_next visit(void *owner, const struct walk_entry *entry)
{
    struct copier *copier = owner;
    struct stat folder;
    if (text_matches_any(entry->path, never, WITH_CONTENTS))
        return WALK_SKIP;
    if (entry->type == DT_LNK)
        strings_add(&copier->links, arena_text(entry->path));
    if (entry->type == DT_REG && copy_file(copier, entry) < 0)
        return WALK_FAIL;
    return entry->type == DT_DIR &&
                   fstatat(entry->dir, entry->name, &folder, AT_SYMLINK_NOFOLLOW) == 0 &&
                   (folder.st_mode & 0555) == 0555
               ? WALK_ENTER
               : WALK_SKIP;
}

/* A link is kept if it leads to something that the sandbox sees. That is how PHP enables a module.
 */
static int copy_link(const struct copier *copier, const struct view *system, const char *name)
{
    const char *real = view_real_path(path_from("/etc", name));
    const char *within = real ? text_after(real, "/etc/") : NULL;
    bool copied = within && faccessat(copier->folder, within, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    if (!copied && !(real && view_shows(system, real)))
        return 0;
    if (make_parents(copier, name) < 0 || symlinkat(real, copier->folder, name) < 0)
        return fail_errno("/etc/%s", name);
    return 0;
}

static int copy_all(struct copier *copier)
{
    struct view system = {0};
    view_add_system(&system);
    AUTO_CLOSE int etc = open("/etc", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (walk_tree(etc, WALK_CROSS_MOUNTS | WALK_SKIP_FORBIDDEN, visit, copier) < 0)
        return -1;
    EACH(link, copier->links)
        if (copy_link(copier, &system, *link) < 0)
            return -1;
    return 0;
}

int settings_copy(int folder, void (*watch)(void *owner, const char *path), void *owner)
{
    watch(owner, DPKG_RECORDS);
    watch(owner, UCF_RECORDS);
    watch(owner, "/etc");
    struct copier copier = {folder, packaged_read(), .watch = watch, .owner = owner};
    mode_t callers_mask = umask(022);
    int result = fchmod(folder, 0755) < 0 ? fail_errno("chmod") : copy_all(&copier);
    umask(callers_mask);
    table_free(&copier.packaged);
    return result;
}
