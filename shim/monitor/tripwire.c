/* The code that is about to run: hashed, checked for a signature, and held against the rules. */
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "lib/inspect/signature.h"
#include "lib/kernel/image.h"
#include "monitor/rights.h"
#include "monitor/run.h"

enum {
    MAX_SCRIPT_BYTES = 64 << 20,
    MAX_SIGNATURE_BYTES = 16 << 10,
};

void tripwire_log(struct run *run)
{
    EACH(rule, run->policy->rules) {
        struct rule_place *place = &run->rule_places[rule - run->policy->rules.items];
        if (!place->where || place->logged)
            continue;
        struct audit_record record;
        place->logged = true;
        journal_begin(run, &record, EVENT_RULE);
        json_put_text(&record.json, "rule", rule->name);
        json_put_text(&record.json, "action", rule_action_names[rule->action]);
        json_put_text(&record.json, "where", place->where);
        journal_commit(run, &record);
    }
}

static void trip(struct run *run, const struct rule *rule, const char *where, const char *what)
{
    struct rule_place *place = &run->rule_places[rule - run->policy->rules.items];
    if (place->where)
        return;
    place->where = where;
    if (rule->action >= RULE_REFUSE)
        run_stop(run, "policy", NULL, "%s: %s matches the policy's rule \"%s\"",
                 run->phase == PHASE_CREATED ? "refused" : "stopped", what, rule->name);
    if (run->phase != PHASE_CREATED)
        tripwire_log(run);
}

static void on_args(void *run, const struct rule *rule)
{
    trip(run, rule, "args", "the command line");
}

static void on_code(void *run, const struct rule *rule)
{
    trip(run, rule, "code", "the code");
}

static void on_stdin(void *run, const struct rule *rule)
{
    trip(run, rule, "stdin", "the input");
}

struct scanner *tripwire_scan_stdin(struct run *run)
{
    return scanner_new(run->policy->rules, on_stdin, run);
}

void tripwire_behaviour(struct run *run, const char *syscall)
{
    EACH(rule, run->policy->rules)
        if (rule->action != RULE_OFF &&
            (syscall ? text_equal(rule->syscall, syscall) : rule->network))
            trip(run, rule, syscall ? "syscall" : "network",
                 syscall ? arena_format("the system call %s", syscall) : "a network attempt");
}

int tripwire_verify(struct run *run, const char *signature, const char *data, size_t size)
{
    if (!signature)
        return fail("refused: the policy starts only signed code; give the signature in "
                    "AGENTSBX_SIGNATURE, "
                    "or beside a script as NAME.minisig");
    if (signature_verify(run->policy->signing_keys, signature, size ? data : "", size,
                         &run->code.signer) < 0)
        return fail_within("refused: the policy starts only signed code");
    return 0;
}

static int scan(struct run *run, rule_hit *hit, const char *text, size_t size)
{
    struct scanner *scanner = scanner_new(run->policy->rules, hit, run);
    int result = scanner_feed(scanner, text, size);
    return scanner_end(scanner) < 0 ? -1 : result;
}

static int examine(struct run *run, const char *signature, const char *code, size_t size)
{
    run->code = (struct code_facts){digest_of(code, size), size, true, NULL};
    if (run->process->must_be_signed && tripwire_verify(run, signature, code, size) < 0)
        return -1;
    return scan(run, on_code, code, size);
}

static int read_inside(const struct run *run, const char *path, size_t limit, struct buffer *out)
{
    struct stat file;
    AUTO_CLOSE int fd = rights_open(run->process, run->sandbox->ready[READY_ROOT], path, &file);
    if (fd < 0)
        return fail_errno("%s", path);
    if ((uint64_t)file.st_size > limit)
        return fail("%s is larger than %s", path, format_size(limit));
    buffer_reserve(out, (size_t)file.st_size);
    return read_all(fd, limit, out);
}

/* The original could change between the check and the run. */
static int write_verified_copy(const struct run *run, const struct buffer *code)
{
    const char *path = run->process->verified_copy;
    AUTO_CLOSE int folder = image_make(run->sandbox->ready[READY_ROOT], path_parent(path), S_IFDIR);
    AUTO_CLOSE int copy =
        folder < 0 ? -1
                   : openat(folder, path_name(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0444);
    return copy < 0 || write_all(copy, code->data, code->size) < 0 ? fail_errno("write %s", path)
                                                                   : 0;
}

/* /proc/self leads nowhere for this process, though it does for the workload. */
static bool is_missing(const struct run *run, const char *path)
{
    return errno == ENOENT &&
           !path_within(image_resolve(run->sandbox->ready[READY_ROOT], path), "/proc");
}

static int examine_script(struct run *run)
{
    const struct launch_process *process = run->process;
    const char *path = process->code.text;
    AUTO_BUFFER struct buffer code = {0};
    AUTO_BUFFER struct buffer beside = {0};
    if (read_inside(run, path, MAX_SCRIPT_BYTES, &code) < 0) {
        /* The interpreter reports a missing script better than we could. */
        const char *whole = path_from(process->process.cwd, path);
        if (!process->verified_copy &&
            (is_missing(run, whole) || !rules_stop_code(run->policy->rules)))
            return 0;
        return fail("refused: the script %s cannot be read, so the policy cannot check it", whole);
    }
    const char *signature = process->signature;
    if (process->verified_copy && !signature &&
        read_inside(run, arena_format("%s.minisig", path), MAX_SIGNATURE_BYTES, &beside) == 0)
        signature = beside.data;
    if (examine(run, signature, code.data, code.size) < 0)
        return -1;
    return process->verified_copy ? write_verified_copy(run, &code) : 0;
}

int tripwire_check_code(struct run *run)
{
    const struct launch_process *process = run->process;
    const struct code_place *code = &process->code;
    if (code->source == CODE_STDIN && process->process.terminal && run->process->must_be_signed)
        return fail(
            "refused: the policy starts only signed code, and what is typed has no signature");
    if (code->source == CODE_INLINE &&
        examine(run, process->signature, code->text, strlen(code->text)) < 0)
        return -1;
    if (code->source == CODE_SCRIPT && examine_script(run) < 0)
        return -1;
    const char *line = strings_join(process->asked_args, " ");
    if (scan(run, on_args, line, strlen(line)) < 0)
        return -1;
    return run->stop.reason ? fail("%s", run->stop.message) : 0;
}
