#include "lib/audit/log.h"

#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/units.h"
#include "lib/audit/forward.h"
#include "lib/audit/shorten.h"
#include "lib/audit/tail.h"

/* The time is filled in under the lock, so that times and files follow the chain's order. */
#define TIME_PLACEHOLDER "0000-00-00T00:00:00.000000Z"
enum {
    TIME_OFFSET = sizeof "{\"v\":1,\"time\":\"" - 1
};

/* The log, for the length of one commit. */
struct log {
    const struct audit_settings *settings;
    int dir, state_file, day_file;
    struct chain_state state;
    uint64_t now_ms;
    struct timestamp now;
    struct day today;
    day_list expired;      /* to delete once the lock is released */
    struct buffer written; /* to forward then */
};

#define EVENT_NAME(constant, name) [constant] = (name),
const char *const audit_event_names[EVENT_COUNT] = {AUDIT_EVENTS(EVENT_NAME)};

const char *const exit_reason_names[REASON_COUNT + 1] = {
    [REASON_EXITED] = "exited",   [REASON_SIGNALED] = "signaled", [REASON_KILLED] = "killed",
    [REASON_TIMEOUT] = "timeout", [REASON_OOM] = "oom",           [REASON_OUTPUT] = "output",
    [REASON_DISK] = "disk",       [REASON_POLICY] = "policy",
};

void audit_begin(struct audit_record *record, const char *id, enum audit_event event)
{
    record->text = (struct buffer){0};
    buffer_reserve(&record->text, 2048);
    json_begin(&record->json, &record->text, false);
    json_open_object(&record->json, NULL);
    json_put_number(&record->json, "v", AUDIT_VERSION);
    json_put_text(&record->json, "time", TIME_PLACEHOLDER);
    json_put_text(&record->json, "id", id ? id : "");
    json_put_text(&record->json, "event", audit_event_names[event]);
}

/* Leaves the text as an object that lacks its closing brace. */
static int finish(struct audit_record *record)
{
    const size_t limit = AUDIT_MAX_LINE - CHAIN_MAX_TRAILER;
    json_close_object(&record->json);
    json_end(&record->json);
    if (record->text.size > limit && record_shorten(&record->text, limit) < 0)
        return -1;
    buffer_resize(&record->text, record->text.size - strlen("}\n"));
    return 0;
}

static int append(struct log *log, struct buffer *line)
{
    memcpy(line->data + TIME_OFFSET, log->now.text, TIMESTAMP_SIZE);
    struct link link = chain_seal(line, &log->state.head);
    if (write_all(log->day_file, line->data, line->size) < 0) {
        folder_blame(log->settings->dir, log->state.day.file);
        (void)!ftruncate(log->day_file, (off_t)log->state.size); /* or the next writer does */
        return -1;
    }
    log->state.head = link;
    log->state.size += line->size;
    /* The record stands either way: the next writer notices a stale state. */
    (void)chain_write_state(log->state_file, &log->state);
    if (log->settings->syslog)
        buffer_add(&log->written, line->data, line->size);
    return 0;
}

static int append_own(struct log *log, struct audit_record *record)
{
    int result = finish(record) < 0 ? -1 : append(log, &record->text);
    buffer_free(&record->text);
    return result;
}

/* The usual case: the day's file is as the last writer left it. */
static bool resume(struct log *log)
{
    if (!chain_read_state(log->state_file, &log->state) ||
        strcmp(log->today.file, log->state.day.file) > 0)
        return false;
    struct stat status;
    log->day_file = folder_open_file(log->dir, log->state.day.file, O_WRONLY | O_APPEND, &status);
    return log->day_file >= 0 && (uint64_t)status.st_size == log->state.size;
}

/* The last link in these days, or the origin. */
static int last_link(const struct log *log, day_list days, struct link *out)
{
    *out = chain_origin();
    for (size_t i = days.count; i-- > 0 && !out->seq;)
        if (tail_link(log->dir, &days.items[i], out) < 0)
            return folder_fail(log->settings->dir, days.items[i].file);
    return 0;
}

static int open_day(struct log *log, struct day day)
{
    struct stat status;
    close_fd(&log->day_file);
    log->day_file = folder_open_file(log->dir, day.file, O_WRONLY | O_APPEND | O_CREAT, &status);
    if (log->day_file < 0)
        return folder_fail(log->settings->dir, day.file);
    log->state.day = day;
    log->state.size = (uint64_t)status.st_size;
    if (!chain_write_state(log->state_file, &log->state))
        return folder_fail(log->settings->dir, CHAIN_STATE_FILE);
    return 0;
}

/* Finds the chain's end in the files: on a new day, or after a writer was killed. */
static int recover(struct log *log)
{
    day_list days;
    struct link found;
    if (folder_list_days(log->dir, &days) < 0)
        return folder_fail(log->settings->dir, NULL);
    const struct day *newest = days.count ? &days.items[days.count - 1] : &log->today;
    off_t fragment = days.count ? tail_mend(log->dir, newest) : 0;
    if (fragment < 0)
        return folder_fail(log->settings->dir, newest->file);
    if (last_link(log, days, &found) < 0)
        return -1;
    /* If the files end before the state does, records were lost, and the gap must stay visible. */
    if (found.seq > log->state.head.seq)
        log->state.head = found;
    /* The chain never returns to an earlier file, even if the clock does. */
    if (open_day(log, strcmp(newest->file, log->today.file) > 0 ? *newest : log->today) < 0)
        return -1;
    if (!fragment)
        return 0;
    struct audit_record record;
    audit_begin(&record, NULL, EVENT_REPAIRED);
    json_put_text(&record.json, "file", newest->file);
    json_put_signed(&record.json, "bytes", fragment);
    return append_own(log, &record);
}

static int list_expired(const struct log *log, day_list *days)
{
    uint64_t kept_ms = log->settings->retention_ms;
    uint64_t cutoff_ms = log->now_ms > kept_ms ? log->now_ms - kept_ms : 0;
    struct day first_kept = day_of(calendar_timestamp(cutoff_ms * 1000));
    if (folder_list_days(log->dir, days) < 0)
        return -1;
    while (days->count && strcmp(days->items[days->count - 1].file, first_kept.file) >= 0)
        days->count--;
    return 0;
}

/* Days are deleted only after a record says where the chain now begins. */
static void apply_retention(struct log *log)
{
    if (log->settings->retention_ms == UNLIMITED || !log->settings->retention_ms ||
        memcmp(&log->state.retention_ran, &log->today, sizeof log->today) == 0)
        return;
    log->state.retention_ran = log->today;
    day_list days;
    struct link last;
    if (list_expired(log, &days) < 0 || !days.count || last_link(log, days, &last) < 0)
        return;
    struct audit_record record;
    audit_begin(&record, NULL, EVENT_EXPIRED);
    json_put_number(&record.json, "files", days.count);
    json_put_text(&record.json, "last_file", days.items[days.count - 1].file);
    json_put_number(&record.json, "last_seq", last.seq);
    json_put_text(&record.json, "last_hash", last.hash.hex);
    if (append_own(log, &record) == 0)
        log->expired = days;
}

static int append_locked(struct log *log, struct buffer *line)
{
    uint64_t now_us = calendar_now_us();
    log->now_ms = now_us / 1000;
    log->now = calendar_timestamp(now_us);
    log->today = day_of(log->now);
    if (!resume(log)) {
        log->state.retention_ran = (struct day){{0}};
        if (recover(log) < 0)
            return -1;
    }
    apply_retention(log);
    return append(log, line);
}

static int commit(struct log *log, struct buffer *line)
{
    struct stat status;
    log->dir = folder_open(log->settings->dir);
    if (log->dir < 0)
        return -1;
    log->state_file = folder_open_file(log->dir, CHAIN_STATE_FILE, O_RDWR | O_CREAT, &status);
    if (log->state_file < 0 || lock_guard(log->state_file) < 0)
        return folder_fail(log->settings->dir, CHAIN_STATE_FILE);
    int result = append_locked(log, line);
    lock_release(log->state_file, 0, 1);

    EACH(day, log->expired)
        if (unlinkat(log->dir, day->file, 0) < 0 && errno != ENOENT)
            break; /* deleting a later one would leave a gap */
    if (log->written.size)
        forward_lines(SYSLOG_SOCKET, &log->written);
    return result;
}

int audit_commit(struct audit_record *record, const struct audit_settings *settings)
{
    struct arena_mark mark = arena_mark();
    struct log log = {.settings = settings, .dir = -1, .state_file = -1, .day_file = -1};
    int result = finish(record) < 0 ? -1 : commit(&log, &record->text);
    close_fd(&log.day_file);
    close_fd(&log.state_file);
    close_fd(&log.dir);
    buffer_free(&log.written);
    buffer_free(&record->text);
    arena_release(mark);
    return result;
}
