/* The side of the monitors and of teardown: starting the sweeper, and checking what it says. */
#include <sched.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/fd.h"
#include "base/process.h"
#include "workers/folders/sweep/sweep_note.h"

enum {
    MAX_UNLOGGED = 1 << 16
};

int sweeper_start(const struct sweeper_setup *setup, int *enclosure)
{
    int ends[2];
    if (channel_pair(ends) < 0)
        return -1;
    AUTO_CLOSE int channel = ends[0], far_end = ends[1], pidfd = -1;
    bool encloses = geteuid() == 0;
    pid_t pid = process_fork(encloses ? CLONE_NEWPID : 0, -1, encloses ? &pidfd : NULL);
    if (pid < 0)
        return fail_errno("start the sweeper");
    if (pid == 0)
        sweeper_main(setup, far_end);
    *enclosure = take_fd(&pidfd);
    return take_fd(&channel);
}

static int name_its_death(void)
{
    return error_is(FAILURE_PEER_GONE) ? fail("the sweeper ended unexpectedly") : -1;
}

int sweeper_await(int channel)
{
    return channel_await(channel, SWEEPER_WATCHING) < 0 ? name_its_death() : 0;
}

int sweeper_give_counter(int channel, int cpu_counter)
{
    return channel_send(channel, SWEEPER_COUNTER, NULL, 0, &cpu_counter, 1) < 0 ? name_its_death()
                                                                                : 0;
}

int sweeper_alarm(int channel)
{
    struct message message;
    if (channel_receive(channel, &message) < 0)
        return name_its_death();
    message_close_fds(&message);
    return fail("the sweeper sent a message out of turn");
}

int sweeper_request(int state_dir)
{
    int request = channel_connect(state_dir, SWEEPER_SOCKET);
    return request < 0 ? name_its_death() : request;
}

#define IS_ENDED(text) (memchr(text, '\0', sizeof(text)) != NULL)

static int take_outcome(const struct sweep_outcome *outcome, const char **notice)
{
    if (!IS_ENDED(outcome->text) ||
        (outcome->stage != SWEEP_DONE && outcome->stage != SWEEP_FAILED))
        return fail("the sweeper sent a malformed report");
    if (outcome->stage == SWEEP_FAILED)
        return fail("%s", outcome->text);
    *notice = arena_text(outcome->text);
    return 0;
}

int sweeper_result(int request, const char **notice)
{
    struct message message;
    struct sweep_outcome outcome;
    if (channel_expect(request, SWEEPER_SWEPT, &message) < 0)
        return name_its_death();
    message_close_fds(&message);
    return message_body(&message, &outcome, sizeof outcome) < 0 ? -1
                                                                : take_outcome(&outcome, notice);
}

static bool is_sound(const struct sweep_report *report, size_t folders)
{
    return report->action >= SWEPT_REPLACED && report->action < SWEPT_ACTIONS &&
           report->kind < SWEPT_KINDS && report->folder < folders && IS_ENDED(report->path) &&
           IS_ENDED(report->detail);
}

static int log_report(const struct sweep_report *report, const char *folder, const char *id,
                      const struct audit_settings *audit)
{
    static const char *const kinds[SWEPT_KINDS] = {"link", "fifo", "git"};
    static const struct {
        const char *action, *detail;
    } words[SWEPT_ACTIONS] = {
        [SWEPT_REPLACED] = {"replaced", "target"},
        [SWEPT_REMOVED] = {"removed", "target"},
        [SWEPT_REPOINTED] = {"repointed", "target"},
        [SWEPT_SWITCHED_OFF] = {"switched off", "setting"},
        [SWEPT_RENAMED] = {"renamed", "renamed"},
        [SWEPT_PROTECTED] = {NULL, "renamed"},
    };
    bool is_protected = report->action == SWEPT_PROTECTED;
    struct audit_record record;
    audit_begin(&record, id, is_protected ? EVENT_PROTECTED : EVENT_SWEPT);
    json_put_text(&record.json, "folder", folder);
    if (report->action == SWEPT_DROPPED) {
        json_put_number(&record.json, "dropped", report->dropped);
    } else {
        json_put_text(&record.json, "path", report->path);
        json_put_text(&record.json, "kind", is_protected ? NULL : kinds[report->kind]);
        json_put_text(&record.json, words[report->action].detail,
                      *report->detail ? report->detail : NULL);
        json_put_text(&record.json, "action", words[report->action].action);
    }
    return audit_commit(&record, audit);
}

/* The count is saved after each record, so one that is killed here repeats one at most. */
static int log_from(int reports, uint64_t logged, uint64_t count, const struct sweep *noted,
                    const char *id, const struct audit_settings *audit)
{
    while (logged < count) {
        struct sweep_report report;
        if (pread(reports, &report, sizeof report, report_offset(logged++)) != sizeof report)
            return fail("cannot read " SWEEP_REPORTS);
        if (!is_sound(&report, noted->folders.count))
            return fail("the sweeper sent a malformed report");
        if (log_report(&report, noted->folders.items[report.folder].source, id, audit) < 0)
            return -1;
        if (pwrite(reports, &logged, sizeof logged, offsetof(struct sweep_reports_head, logged)) <
            0)
            return fail_errno("write " SWEEP_REPORTS);
    }
    /* The state folder is in memory. Failing to free them costs only that. */
    (void)!fallocate(reports, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, report_offset(0),
                     report_offset(count) - report_offset(0));
    return 0;
}

int sweeper_log(int state_dir, const char *id, const struct audit_settings *audit)
{
    AUTO_CLOSE int reports = openat(state_dir, SWEEP_REPORTS, O_RDWR | O_CLOEXEC);
    struct sweep_reports_head head = {0};
    struct stat file;
    if (reports < 0 || TEMP_FAILURE_RETRY(flock(reports, LOCK_EX)) < 0 ||
        pread(reports, &head, sizeof head, 0) < 0 || fstat(reports, &file) < 0)
        return fail_errno("read " SWEEP_REPORTS);
    uint64_t count = reports_in(file.st_size);
    if (head.logged == count)
        return 0;
    if (head.logged > count || count - head.logged > MAX_UNLOGGED)
        return fail("the sweeper sent a malformed report");
    struct sweep noted;
    return sweep_note_read(state_dir, &noted) < 0
               ? -1
               : log_from(reports, head.logged, count, &noted, id, audit);
}

static int read_outcome(int state_dir, struct sweep_outcome *out)
{
    AUTO_CLOSE int reports = openat(state_dir, SWEEP_REPORTS, O_RDONLY | O_CLOEXEC);
    *out = (struct sweep_outcome){SWEEP_UNBEGUN, ""};
    if (reports < 0 ? errno != ENOENT : pread(reports, out, sizeof *out, 0) < 0)
        return fail_errno("read " SWEEP_REPORTS);
    return 0;
}

/* A sweep that is killed in its turn or cannot begin stays owed, so the next teardown tries again.
 */
static int sweep_in_child(int state_dir, int before, const struct audit_settings *audit,
                          struct sweep_outcome *out)
{
    pid_t child = fork();
    if (child == 0)
        sweeper_recover(state_dir, before, audit->dir);
    if (child < 0)
        return fail_errno("start the sweeper");
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    if (read_outcome(state_dir, out) < 0)
        return -1;
    if (out->stage != SWEEP_OWED)
        return 0;
    return fail("%.*s", ERROR_MAX - 1, *out->text ? out->text : "the sweeper ended unexpectedly");
}

int sweeper_finish(int state_dir, const char *id, const struct audit_settings *audit,
                   const char **notice)
{
    AUTO_CLOSE int before = openat(state_dir, SWEEP_BEFORE, O_RDONLY | O_CLOEXEC);
    struct sweep_outcome last;
    if (before < 0 || TEMP_FAILURE_RETRY(flock(before, LOCK_EX)) < 0)
        return errno == ENOENT ? 0 : fail_errno("wait for the sweeper");
    if (read_outcome(state_dir, &last) < 0 ||
        (last.stage == SWEEP_OWED && sweep_in_child(state_dir, before, audit, &last) < 0))
        return -1;
    int result = last.stage != SWEEP_UNBEGUN &&
                         (sweeper_log(state_dir, id, audit) < 0 || take_outcome(&last, notice) < 0)
                     ? -1
                     : 0;
    /* A failure is told once, and does not make the sandbox undeletable. */
    strings files = STRINGS(SWEEP_BEFORE, SWEEP_REPORTS, SWEEP_NOTE, SWEEPER_SOCKET);
    EACH(name, files)
        unlinkat(state_dir, *name, 0);
    return result;
}
