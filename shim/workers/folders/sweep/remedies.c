#include "workers/folders/sweep/remedies.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/calendar.h"
#include "base/fd.h"
#include "base/path.h"

enum {
    MAX_RECORDS = 1000, /* past these, remedies are only counted */
    NAMED_IN_NOTICE = 3,
};

void remedy_failed(struct sweep *sweep, const struct swept_folder *folder)
{
    sweep->claims.news = true; /* so the next sweep tries again */
    if (!sweep->failure[0])
        snprintf(sweep->failure, sizeof sweep->failure, "shared folder %.200s: %.700s",
                 folder->source, error_text());
}

static void failed_at(struct sweep *sweep, const struct spot *spot)
{
    if (errno == ENOENT)
        return;
    error_set(errno, "make %.200s harmless", spot->path);
    remedy_failed(sweep, spot->folder);
}

void remedy_report(struct sweep *sweep, const struct swept_folder *folder,
                   struct sweep_report *report, const char *path, const char *detail)
{
    report->folder = folder->number;
    snprintf(report->path, sizeof report->path, "%s", path);
    snprintf(report->detail, sizeof report->detail, "%s", detail ? detail : "");
    /* The next report takes the place of one that was cut short. */
    if (lseek(sweep->reports, report_offset(sweep->reported), SEEK_SET) >= 0 &&
        write_all(sweep->reports, report, sizeof *report) == 0) {
        sweep->reported++;
        return;
    }
    error_set(errno, "report the change to %.200s", path);
    remedy_failed(sweep, folder);
}

static void record(struct sweep *sweep, const struct spot *spot, enum swept_action action,
                   enum swept_kind kind, const char *detail)
{
    if (sweep->recorded++ >= MAX_RECORDS)
        sweep->unrecorded++;
    else
        remedy_report(sweep, spot->folder, &(struct sweep_report){.action = action, .kind = kind},
                      spot->path, detail);
}

void remedy_record_rest(struct sweep *sweep, const struct swept_folder *folder)
{
    if (!sweep->unrecorded)
        return;
    struct sweep_report rest = {.action = SWEPT_DROPPED, .dropped = (uint32_t)sweep->unrecorded};
    sweep->unrecorded = 0;
    remedy_report(sweep, folder, &rest, "", NULL);
}

static void tell(struct sweep *sweep, const struct spot *spot, const char *what)
{
    if (sweep->disarmed++ < NAMED_IN_NOTICE)
        buffer_format(&sweep->notice, "%s%.400s (%.120s)", sweep->notice.size ? ", " : "",
                      path_from(spot->folder->source, spot->path), what);
}

const char *sweep_notice(const struct sweep *sweep)
{
    if (!sweep->disarmed)
        return "";
    const char *more = sweep->disarmed > NAMED_IN_NOTICE
                           ? arena_format(" and %zu more", sweep->disarmed - NAMED_IN_NOTICE)
                           : "";
    return arena_format("made harmless to the host: %s%s; to undo that, run agentsbx restore PATH",
                        sweep->notice.data, more);
}

int spot_open_parent(const struct swept_folder *folder, const char *path)
{
    return open_resolved(folder->fd, path_parent(path), O_RDONLY | O_DIRECTORY, 0,
                         RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

/* Without root, the workload may have taken write permission from a folder of the user's. */
static mode_t open_up(int dir)
{
    struct stat folder;
    bool closed = geteuid() != 0 && fstat(dir, &folder) == 0 && !(folder.st_mode & S_IWUSR);
    return closed && fchmod(dir, folder.st_mode | S_IWUSR) == 0 ? folder.st_mode : 0;
}

static void close_again(int dir, mode_t mode)
{
    int cause = errno;
    if (mode)
        fchmod(dir, mode);
    errno = cause;
}

/* A running workload can put another file under the new name, so the owner is given by descriptor.
 */
static int make_entry(int dir, const char *name, const struct stat *like, const char *text,
                      size_t size)
{
    struct stat made;
    if (S_ISLNK(like->st_mode) ? symlinkat(text, dir, name) < 0
                               : S_ISFIFO(like->st_mode) && mkfifoat(dir, name, 0644) < 0)
        return -1;
    bool plain = S_ISREG(like->st_mode);
    AUTO_CLOSE int fd = openat(
        dir, name, O_NOFOLLOW | O_CLOEXEC | (plain ? O_WRONLY | O_CREAT | O_EXCL : O_PATH), 0);
    if (fd < 0 || fstat(fd, &made) < 0 ||
        (plain && (write_all(fd, text, size) < 0 || fchmod(fd, like->st_mode & ACCESSPERMS) < 0)))
        return -1;
    /* Some filesystems have no owners, and a user without root can give none. */
    if ((made.st_mode & S_IFMT) == (like->st_mode & S_IFMT))
        (void)!fchownat(fd, "", like->st_uid, like->st_gid, AT_EMPTY_PATH);
    return 0;
}

int entry_replace(int dir, const char *name, mode_t mode, const char *text, size_t size)
{
    struct stat old;
    uint64_t random;
    if (fstatat(dir, name, &old, AT_SYMLINK_NOFOLLOW) < 0 ||
        getrandom(&random, sizeof random, 0) < 0)
        return -1;
    old.st_mode = S_ISREG(mode) && S_ISREG(old.st_mode) ? old.st_mode : mode | 0644;
    const char *draft = arena_format(".agentsbx-%" PRIx64, random);
    mode_t closed = open_up(dir);
    int result =
        make_entry(dir, draft, &old, text, size) < 0 ? -1 : renameat(dir, draft, dir, name);
    int cause = errno;
    if (result < 0)
        unlinkat(dir, draft, 0);
    errno = cause;
    close_again(dir, closed);
    return result;
}

static bool is_still(const struct spot *spot, mode_t type)
{
    struct stat now;
    return fstatat(spot->dir, spot->name, &now, AT_SYMLINK_NOFOLLOW) == 0 &&
           (now.st_mode & S_IFMT) == type;
}

void remedy_placeholder(struct sweep *sweep, const struct spot *spot, const char *link_target)
{
    const char *text =
        link_target ? arena_format(LINK_PLACEHOLDER "%s\n", link_target) : FIFO_PLACEHOLDER;
    enum swept_action action = SWEPT_REPLACED;
    if (!is_still(spot, link_target ? S_IFLNK : S_IFIFO))
        return;
    if (entry_replace(spot->dir, spot->name, S_IFREG, text, strlen(text)) < 0) {
        /* A full disk must not keep a trap. The record then holds all that there was to it. */
        if ((errno != ENOSPC && errno != EDQUOT) || unlinkat(spot->dir, spot->name, 0) < 0) {
            failed_at(sweep, spot);
            return;
        }
        action = SWEPT_REMOVED;
    }
    tell(sweep, spot, link_target ? arena_format("a link to %s", link_target) : "a FIFO");
    record(sweep, spot, action, link_target ? SWEPT_LINK : SWEPT_FIFO, link_target);
}

void remedy_repoint(struct sweep *sweep, const struct spot *spot, mode_t mode, const char *text)
{
    /* After a failure it still leads out, and is dealt with as such. */
    if (is_still(spot, mode) && entry_replace(spot->dir, spot->name, mode, text, strlen(text)) == 0)
        record(sweep, spot, SWEPT_REPOINTED, S_ISLNK(mode) ? SWEPT_LINK : SWEPT_GIT, text);
}

const char *remedy_set_aside(struct sweep *sweep, const struct spot *spot, const char *what)
{
    const char *suffix = arena_format(SET_ASIDE "%" PRIx64, calendar_now_us());
    const char *name = arena_format("%.200s%s", spot->name, suffix);
    mode_t closed = open_up(spot->dir);
    int result = renameat(spot->dir, spot->name, spot->dir, name);
    close_again(spot->dir, closed);
    if (result < 0) {
        failed_at(sweep, spot);
        return NULL;
    }
    struct spot renamed = *spot;
    renamed.path =
        arena_format("%.*s%s", (int)(path_name(spot->path) - spot->path), spot->path, name);
    tell(sweep, &renamed, what);
    return name;
}

void remedy_refuse(struct sweep *sweep, const struct spot *spot, const char *what)
{
    const char *name = remedy_set_aside(sweep, spot, what);
    if (name)
        record(sweep, spot, SWEPT_RENAMED, SWEPT_GIT, name);
}

void remedy_switch_off(struct sweep *sweep, const struct spot *spot, const struct buffer *text,
                       git_settings settings)
{
    AUTO_BUFFER struct buffer edited = {0};
    size_t done = 0;
    EACH(setting, settings) {
        buffer_add(&edited, text->data + done, setting->from - done);
        for (done = setting->from; done < setting->to;) {
            size_t line = strcspn(text->data + done, "\n") + 1;
            line = line < setting->to - done ? line : setting->to - done;
            buffer_add_text(&edited, SWITCHED_OFF);
            buffer_add(&edited, text->data + done, line);
            done += line;
        }
    }
    buffer_add(&edited, text->data + done, text->size - done);
    if (entry_replace(spot->dir, spot->name, S_IFREG, edited.data, edited.size) < 0) {
        remedy_refuse(sweep, spot, "settings of git's");
        return;
    }
    /* A subsection can be a URL with a password, so the first and last words stand for the name. */
    const char *name = settings.items[0].name;
    const char *key = strrchr(name, '.');
    name = arena_format("%.*s%.60s", (int)strcspn(name, "."), name, key ? key : "");
    name = arena_format("%.100s%s", name, settings.count > 1 ? " and more" : "");
    tell(sweep, spot, arena_format("git's setting %s", name));
    record(sweep, spot, SWEPT_SWITCHED_OFF, SWEPT_GIT, name);
}
