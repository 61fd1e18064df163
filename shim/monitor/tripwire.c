/* Opens the script for the stream worker to examine, and acts on the rules that match. */
#include "base/fd.h"
#include "base/path.h"
#include "lib/kernel/image.h"
#include "monitor/rights.h"
#include "monitor/run.h"

void tripwire_log(struct run *run)
{
    EACH(rule, run->policy->rules) {
        struct rule_match *match = &run->tripwire.matches[rule - run->policy->rules.items];
        if (!match->matched || match->logged)
            continue;
        struct audit_record record;
        match->logged = true;
        journal_begin(run, &record, EVENT_RULE);
        json_put_text(&record.json, "rule", rule->name);
        json_put_text(&record.json, "action", rule_action_names[rule->action]);
        json_put_text(&record.json, "where", rule_place_names[match->place]);
        journal_commit(run, &record);
    }
}

void tripwire_trip(struct run *run, const struct rule *rule, enum rule_place place)
{
    struct rule_match *match = &run->tripwire.matches[rule - run->policy->rules.items];
    if (match->matched)
        return;
    *match = (struct rule_match){place, .matched = true};
    const char *objection = rule_objection(rule, place, run->phase != PHASE_CREATED);
    if (objection)
        run_stop(run, REASON_POLICY, NULL, "%s", objection);
    if (run->phase != PHASE_CREATED)
        tripwire_log(run);
}

void tripwire_behaviour(struct run *run, const char *syscall)
{
    EACH(rule, run->policy->rules)
        if (rule->action != RULE_OFF &&
            (syscall ? text_equal(rule->syscall, syscall) : rule->network))
            tripwire_trip(run, rule, syscall ? RULE_IN_SYSCALL : RULE_IN_NETWORK);
}

/* With the workload's rights. Sets errno only. */
static int open_inside(const struct run *run, const char *path, size_t limit)
{
    struct stat file;
    AUTO_CLOSE int fd = rights_open(run->process, run->sandbox->ready[READY_ROOT], path, &file);
    if (fd < 0 || (uint64_t)file.st_size <= limit)
        return take_fd(&fd);
    errno = EFBIG;
    return -1;
}

static int make_verified_copy(const struct run *run)
{
    const char *path = run->process->verified_copy;
    AUTO_CLOSE int folder = image_make(run->sandbox->ready[READY_ROOT], path_parent(path), S_IFDIR);
    int copy = folder < 0
                   ? -1
                   : openat(folder, path_name(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    return copy < 0 ? fail_errno("write %s", path) : copy;
}

/* /proc/self leads nowhere for this process, though it does for the workload. */
static bool is_missing(const struct run *run, const char *path)
{
    return errno == ENOENT &&
           !path_within(image_resolve(run->sandbox->ready[READY_ROOT], path), "/proc");
}

static int open_script(const struct run *run, int fds[EXAMINED_FDS])
{
    const struct launch_process *process = run->process;
    const char *path = process->code.text;
    if ((fds[EXAMINED_SCRIPT] = open_inside(run, path, MAX_SCRIPT_BYTES)) < 0) {
        /* The interpreter reports a missing script better than we could. */
        const char *whole = path_from(process->process.cwd, path);
        if (!process->verified_copy && (is_missing(run, whole) || !process->code_can_be_refused))
            return 0;
        return fail("refused: the script %s cannot be read, so the policy cannot check it", whole);
    }
    if (!process->verified_copy)
        return 0;
    if (!process->signature)
        fds[EXAMINED_SIGNATURE] =
            open_inside(run, arena_format("%s.minisig", path), MAX_SIGNATURE_FILE_BYTES);
    return (fds[EXAMINED_COPY] = make_verified_copy(run)) < 0 ? -1 : 0;
}

int tripwire_check_code(struct run *run)
{
    int fds[EXAMINED_FDS] = {-1, -1, -1};
    if ((run->process->code.source == CODE_SCRIPT && open_script(run, fds) < 0) ||
        streams_examine(run, fds) < 0)
        return -1;
    return run->stop.reason ? fail("%s", run->stop.message) : 0;
}
