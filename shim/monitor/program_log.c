/* The programs that are started inside. fanotify only observes, so no call waits on it or fails. */
#include <linux/mount.h>
#include <sys/fanotify.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "lib/kernel/fanotify.h"
#include "lib/kernel/image.h"
#include "monitor/run.h"

enum {
    REST_MS = 50, /* between reads, so that a build's thousands of starts cost few wake-ups */
    EVENTS_PER_READ = 64,
    READS_PER_TURN = 64,
};

/* The kernel reports a program's ELF interpreter as well. */
static bool is_loader(const char *path)
{
    const char *name = path_name(path);
    return (text_after(path, "/lib") || text_after(path, "/usr/lib")) &&
           (text_after(name, "ld-linux") || text_after(name, "ld-musl") ||
            text_after(name, "ld-2."));
}

static void note(struct run *run, const struct fanotify_event_metadata *event)
{
    struct arena_mark mark = arena_mark();
    AUTO_CLOSE int file = event->fd;
    const char *path = file < 0 ? NULL : fd_path(file);
    if (!path || !is_loader(path))
        tally_count(&run->programs.paths, path ? path : "(unknown)", 0);
    arena_release(mark);
}

static bool read_events(struct run *run)
{
    struct fanotify_event_metadata events[EVENTS_PER_READ];
    ssize_t size = read(run->programs.starts.fd, events, sizeof events);
    for (const struct fanotify_event_metadata *event = events; FAN_EVENT_OK(event, size);
         event = FAN_EVENT_NEXT(event, size))
        note(run, event);
    return size >= 0;
}

static void read_queue(struct run *run)
{
    for (int i = 0; run->programs.starts.fd >= 0 && i < READS_PER_TURN && read_events(run); i++)
        continue;
}

static void on_programs(void *owner, short events)
{
    struct run *run = owner;
    run->programs.starts.events = events ? 0 : POLLIN;
    if (!events)
        return;
    run->programs.starts.due_ms = clock_monotonic_ms() + REST_MS;
    read_queue(run);
    journal_soon(run);
}

static int watch_mount(const struct run *run, const char *destination)
{
    AUTO_CLOSE int top = image_open(run->sandbox->ready[READY_ROOT], destination, O_PATH);
    if (top < 0 && (errno == ENOENT || errno == ELOOP))
        return 0; /* an optional mount that was left out, or a link that was covered */
    if (top < 0 ||
        fanotify_mark(run->programs.starts.fd, FAN_MARK_ADD | FAN_MARK_MOUNT, FAN_OPEN_EXEC,
                      AT_FDCWD, arena_format("/proc/self/fd/%d", top)) < 0)
        return fail_errno("watch for programs in %s", destination);
    return 0;
}

static bool may_hold_programs(const struct mount *mount)
{
    return mount->kind != MOUNT_TEXT && mount->kind != MOUNT_SYMLINK &&
           !text_equal(mount->destination, "/dev") &&
           !((mount->flags.set | mount->tree_flags.set) & MOUNT_ATTR_NOEXEC);
}

int programs_start(struct run *run)
{
    /* Only root may watch a mount. */
    if (!run->plan->logs_programs || geteuid() != 0)
        return 0;
    int group = fanotify_open(FAN_CLASS_NOTIF, O_RDONLY | O_NONBLOCK);
    if (group < 0)
        return fail_errno("watch for programs (the kernel needs CONFIG_FANOTIFY)");
    run_watch(run, &run->programs.starts, group, on_programs);
    EACH(mount, run->plan->spec.mounts)
        if (may_hold_programs(mount) && watch_mount(run, mount->destination) < 0)
            return -1;
    return watch_mount(run, "/");
}

void programs_flush(struct run *run)
{
    uint64_t news = 0;
    uint64_t total = 0;
    read_queue(run);
    EACH_TALLY(entry, &run->programs.paths) {
        news += entry->news;
        total += entry->total;
    }
    /* The start record names the first. */
    if (!news || total == 1)
        return;

    uint64_t dropped = 0;
    struct audit_record record;
    journal_begin(run, &record, EVENT_PROGRAMS);
    json_open_array(&record.json, "programs");
    EACH_TALLY(entry, &run->programs.paths) {
        if (entry->name && entry->news) {
            json_open_object(&record.json, NULL);
            json_put_text(&record.json, "path", entry->name);
            json_put_number(&record.json, "count", entry->news);
            json_close_object(&record.json);
        }
        dropped += entry->name ? 0 : entry->news;
        entry->news = 0;
    }
    json_close_array(&record.json);
    if (dropped)
        json_put_number(&record.json, "dropped", dropped);
    journal_commit(run, &record);
}
