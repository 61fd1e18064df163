#include "lib/audit/admission.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/units.h"
#include "lib/audit/folder.h"
#include "lib/audit/ledger.h"

#define ADMISSION_FOLDER ".admission"
#define SLOTS_FILE "slots" /* each running sandbox locks one byte of it */

enum {
    SLOT,
    LEDGER,
};

enum {
    FIRST_PAUSE_MS = 5,
    LONGEST_PAUSE_MS = 80,
};

enum admission_verdict {
    BROKEN = -1, /* errno says why */
    ADMITTED,
    OVER_LIMIT, /* the recorded failure says which */
};

#define over_limit(...) (error_set(0, __VA_ARGS__), OVER_LIMIT)

/* Others' slots from `start` up to `end`. The kernel reveals one lock at a time, in any order. */
static uint64_t count_slots(int slots, off_t start, off_t end)
{
    uint64_t count = 0;
    for (off_t held; start < end && (held = lock_find(slots, start, end - start)) >= 0; count++) {
        /* Recursing into the smaller side keeps the depth logarithmic. */
        if (held - start < end - held) {
            count += count_slots(slots, start, held);
            start = held + 1;
        } else {
            count += count_slots(slots, held + 1, end);
            end = held;
        }
    }
    return count;
}

static enum admission_verdict take_slot(int dir, uint64_t most, struct admission *out)
{
    struct stat status;
    int slots = out->fds[SLOT] = folder_open_file(dir, SLOTS_FILE, O_RDWR | O_CREAT, &status);
    if (slots < 0)
        return BROKEN;
    /* Starting anywhere finds a free slot in a few tries, however many are taken. */
    uint64_t first = calendar_now_us();
    for (uint64_t tried = 0; tried < most; tried++) {
        if (lock_try(slots, (off_t)((first + tried) % most), 1) == 0) {
            /* Slots past ours were taken under a higher limit, and count too. */
            if (lock_find(slots, (off_t)most, 0) < 0 || count_slots(slots, 0, INT64_MAX) < most)
                return ADMITTED;
            break;
        }
        if (errno != EAGAIN)
            return BROKEN;
    }
    return over_limit("too many sandboxes are running (admission.max_running is %" PRIu64
                      "); try again when one has ended",
                      most);
}

/* Refusals leave the session's name out: it is the caller's text, and engines act on phrases. */
static enum admission_verdict charge_session(int dir, const struct admission_settings *settings,
                                             const char *session, struct admission *out)
{
    struct usage usage;
    int ledger = out->fds[LEDGER] = ledger_open(dir, session ? session : "");
    if (ledger < 0 || ledger_read(ledger, &usage) < 0)
        return BROKEN;
    uint64_t allowed_ms;
    if (!__builtin_mul_overflow(settings->seconds_per_day, 1000, &allowed_ms)) {
        if (usage.today_ms >= allowed_ms)
            return over_limit("this session has used today's run time (admission.seconds_per_day "
                              "is %" PRIu64 "); try again after 00:00 UTC",
                              settings->seconds_per_day);
        out->remaining_ms = allowed_ms - usage.today_ms;
    }
    if (usage.recent_starts >= settings->starts_per_minute)
        return over_limit("this session starts sandboxes too often (admission.starts_per_minute "
                          "is %" PRIu64 "); try again in a minute",
                          settings->starts_per_minute);
    out->entry = usage.free_entry;
    return ledger_start(ledger, out->entry) < 0 ? BROKEN : ADMITTED;
}

static bool limits_sessions(const struct admission_settings *settings)
{
    return settings->starts_per_minute != UNLIMITED || settings->seconds_per_day != UNLIMITED;
}

/* The session comes last, so that a refused start is never counted against it. */
static enum admission_verdict try_to_enter(int dir, const struct admission_settings *settings,
                                           const char *session, struct admission *out)
{
    struct arena_mark mark = arena_mark();
    enum admission_verdict verdict = ADMITTED;
    if (settings->max_running != UNLIMITED)
        verdict = take_slot(dir, settings->max_running, out);
    if (verdict == ADMITTED && limits_sessions(settings))
        verdict = charge_session(dir, settings, session, out);
    if (verdict != ADMITTED) {
        close_fd(&out->fds[SLOT]);
        close_fd(&out->fds[LEDGER]);
    }
    arena_release(mark);
    return verdict;
}

static int open_admission_folder(const char *audit_dir)
{
    AUTO_CLOSE int parent = folder_open(audit_dir);
    if (parent < 0)
        return -1;
    int dir = -1;
    if (mkdirat(parent, ADMISSION_FOLDER, 0700) == 0 || errno == EEXIST)
        dir = openat(parent, ADMISSION_FOLDER, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return dir < 0 ? folder_fail(audit_dir, ADMISSION_FOLDER) : dir;
}

int admission_enter(const struct admission_settings *settings, const char *audit_dir,
                    const char *session, struct admission *out)
{
    *out = (struct admission){.fds = {-1, -1}, .remaining_ms = UNLIMITED};
    if (settings->max_running == UNLIMITED && !limits_sessions(settings))
        return 0;
    AUTO_CLOSE int dir = open_admission_folder(audit_dir);
    if (dir < 0)
        return -1;
    uint64_t began = clock_monotonic_ms();
    for (uint64_t pause = FIRST_PAUSE_MS;; pause *= pause < LONGEST_PAUSE_MS ? 2 : 1) {
        enum admission_verdict verdict = try_to_enter(dir, settings, session, out);
        if (verdict != OVER_LIMIT)
            return verdict == BROKEN ? folder_fail(audit_dir, ADMISSION_FOLDER) : 0;
        uint64_t waited = clock_monotonic_ms() - began;
        if (waited >= settings->wait_ms)
            return -1;
        uint64_t left = settings->wait_ms - waited;
        usleep((useconds_t)(left < pause ? left : pause) * 1000);
    }
}

void admission_leave(struct admission *admission)
{
    if (admission->fds[LEDGER] >= 0)
        ledger_end(admission->fds[LEDGER], admission->entry);
    if (admission->fds[SLOT] >= 0)
        lock_release(admission->fds[SLOT], 0, 0); /* for every copy of the descriptor */
    close_fd(&admission->fds[LEDGER]);
    close_fd(&admission->fds[SLOT]);
}
