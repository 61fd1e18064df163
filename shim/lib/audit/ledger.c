#include "lib/audit/ledger.h"

#include <string.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/fd.h"
#include "base/walk.h"
#include "lib/audit/folder.h"

enum {
    /* Nobody sees when a run crashes, so it pays for this long after it was last seen alive. */
    CRASH_CHARGE_MS = MINUTE_MS,
    MAX_LEDGER_BYTES = 64 << 20,
};

/* The file is one total, then entries. Times are milliseconds since 1970. */
struct total {
    uint64_t day, ended_ms;
};

struct ledger_entry {
    uint64_t started_ms;
    uint64_t alive_ms; /* when it was last seen running; 0 once it is part of the total */
};

static uint64_t now_ms(void)
{
    return calendar_now_us() / 1000;
}

/* Also where its lock is. */
static off_t place_of(size_t entry)
{
    return (off_t)(sizeof(struct total) + entry * sizeof(struct ledger_entry));
}

static int store(int ledger, const void *data, size_t size, off_t place)
{
    errno = ENOSPC; /* what a short write means */
    return pwrite(ledger, data, size, place) == (ssize_t)size ? 0 : -1;
}

static uint64_t part_of_today(uint64_t from, uint64_t to, uint64_t now)
{
    uint64_t midnight = now - now % DAY_MS;
    from = from > midnight ? from : midnight;
    to = to < now ? to : now;
    return to > from ? to - from : 0;
}

static struct total total_for_today(int ledger, uint64_t now)
{
    struct total total;
    if (pread(ledger, &total, sizeof total, 0) != sizeof total || total.day != now / DAY_MS)
        total = (struct total){.day = now / DAY_MS};
    return total;
}

static int settle(int ledger, size_t index, struct ledger_entry *entry, uint64_t end, uint64_t now)
{
    struct total total = total_for_today(ledger, now);
    total.ended_ms += part_of_today(entry->started_ms, end, now);
    entry->alive_ms = 0;
    if (store(ledger, &total, sizeof total, 0) < 0)
        return -1;
    return store(ledger, entry, sizeof *entry, place_of(index));
}

static bool is_stale(const struct stat *status)
{
    return (uint64_t)status->st_mtime * 1000 / DAY_MS < (now_ms() - MINUTE_MS) / DAY_MS;
}

static enum walk_next remove_if_stale(void *unused, const struct walk_entry *file)
{
    struct stat status;
    (void)unused;
    if (fstatat(file->dir, file->name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !is_stale(&status))
        return WALK_SKIP;
    AUTO_CLOSE int ledger = folder_open_file(file->dir, file->name, O_RDWR, &status);
    if (ledger >= 0 && lock_try(ledger, 0, 0) == 0 && fstat(ledger, &status) == 0 &&
        status.st_nlink && is_stale(&status))
        unlinkat(file->dir, file->name, 0);
    return WALK_SKIP;
}

/* Ledgers are spread over 256 shelves, and each new one tidies its own. */
static int tidy_shelf(int dir, const char *name)
{
    if (mkdirat(dir, name, 0700) == 0)
        return 0;
    if (errno != EEXIST)
        return -1;
    AUTO_CLOSE int shelf = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return shelf < 0 ? -1 : walk_tree(shelf, 0, remove_if_stale, NULL);
}

int ledger_open(int admission_dir, const char *session)
{
    struct digest name = digest_of(session, strlen(session));
    const char *shelf = arena_copy(name.hex, 2);
    const char *path = arena_format("%s/%s", shelf, name.hex);
    for (;;) {
        struct stat status;
        AUTO_CLOSE int ledger = folder_open_file(admission_dir, path, O_RDWR, &status);
        if (ledger < 0 && errno == ENOENT && tidy_shelf(admission_dir, shelf) == 0)
            ledger = folder_open_file(admission_dir, path, O_RDWR | O_CREAT, &status);
        if (ledger < 0 || lock_guard(ledger) < 0 || fstat(ledger, &status) < 0)
            return -1;
        if (status.st_nlink) /* otherwise it was tidied away while we waited */
            return take_fd(&ledger);
    }
}

/* Notes that an open entry's run is alive, or charges it as crashed. */
static int check_on(int ledger, size_t index, struct ledger_entry *entry, uint64_t now)
{
    if (now - entry->alive_ms < 1000) /* spares a burst of starts the same questions */
        return 0;
    if (lock_find(ledger, place_of(index), 1) < 0)
        return settle(ledger, index, entry, entry->alive_ms + CRASH_CHARGE_MS, now);
    entry->alive_ms = now;
    return store(ledger, entry, sizeof *entry, place_of(index));
}

int ledger_read(int ledger, struct usage *out)
{
    AUTO_BUFFER struct buffer file = {0};
    if (read_all(ledger, MAX_LEDGER_BYTES, &file) < 0)
        return -1;
    uint64_t now = now_ms();
    size_t count = 0;
    *out = (struct usage){.free_entry = SIZE_MAX};
    for (; (size_t)place_of(count + 1) <= file.size; count++) {
        struct ledger_entry entry;
        memcpy(&entry, file.data + place_of(count), sizeof entry);
        if (entry.alive_ms && check_on(ledger, count, &entry, now) < 0)
            return -1;
        /* After the clock steps back, this wraps around and the start is forgotten. */
        bool recent = now - entry.started_ms < MINUTE_MS;
        out->recent_starts += recent;
        if (entry.alive_ms)
            out->today_ms += part_of_today(entry.started_ms, now, now);
        else if (!recent && out->free_entry == SIZE_MAX)
            out->free_entry = count;
    }
    if (out->free_entry == SIZE_MAX)
        out->free_entry = count;
    out->today_ms += total_for_today(ledger, now).ended_ms;
    return 0;
}

int ledger_start(int ledger, size_t entry)
{
    uint64_t now = now_ms();
    struct ledger_entry started = {now, now};
    if (lock_try(ledger, place_of(entry), 1) < 0 ||
        store(ledger, &started, sizeof started, place_of(entry)) < 0)
        return -1;
    lock_release(ledger, 0, 1);
    return 0;
}

void ledger_end(int ledger, size_t entry)
{
    struct ledger_entry ours;
    uint64_t now = now_ms();
    /* On any failure the run is later charged as crashed. */
    if (lock_guard(ledger) == 0 && lock_find(ledger, place_of(entry), 1) < 0 &&
        pread(ledger, &ours, sizeof ours, place_of(entry)) == sizeof ours && ours.alive_ms)
        (void)settle(ledger, entry, &ours, now, now);
    lock_release(ledger, 0, 0);
}
