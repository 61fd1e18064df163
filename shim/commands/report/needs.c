#include "commands/report/needs.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/units.h"
#include "commands/report/danger.h"
#include "commands/report/print.h"
#include "commands/report/query.h"

enum {
    MAX_NEEDS = 256,
    EXECS_REMEMBERED = 64,
};

const struct need_key need_keys[NEED_NOTHING] = {
    [NEED_SYSCALL] = {"syscalls", "allow"}, [NEED_DESTINATION] = {"network", "allow"},
    [NEED_PORT] = {"network", "inbound"},   [NEED_MOUNT] = {"mounts", "allow"},
    [NEED_SCRATCH] = {"mounts", "scratch"}, [NEED_HOOK] = {"hooks", "allow"},
    [NEED_RULE] = {"rules", NULL},          [NEED_LIMIT] = {"limits", NULL},
};

/* Outside the arena, which is released after each record. */
struct finding {
    enum need_kind kind;
    char name[PATH_MAX], why[512];
};

struct studied_run {
    struct buffer findings;
    bool overflowed, created, failed;
    bool just_refused;     /* only `rule` records have come since a `refused` */
    size_t before_refusal; /* the size of `findings` then */
    uint64_t refused_exec;
    uint64_t limits[LIMIT_COUNT];                        /* 0 where unknown */
    uint64_t exec_limits[EXECS_REMEMBERED][LIMIT_COUNT]; /* by the exec's number */
    struct bounds raised[LIMIT_COUNT];
};

struct study {
    const struct policy *policy;
    struct studied_run run;
};

static void add_finding(struct studied_run *run, enum need_kind kind, const char *name,
                        const char *why)
{
    struct finding finding = {.kind = kind};
    snprintf(finding.name, sizeof finding.name, "%s", name);
    snprintf(finding.why, sizeof finding.why, "%s", cut_to(why, sizeof finding.why - 4));
    const struct finding *known = (const struct finding *)run->findings.data;
    size_t count = run->findings.size / sizeof finding;
    for (size_t i = 0; i < count; i++)
        if (known[i].kind == kind && text_equal(known[i].name, finding.name))
            return;
    if (count < MAX_NEEDS)
        buffer_add(&run->findings, &finding, sizeof finding);
    else
        run->overflowed = true;
}

static bool policy_accepts(enum need_kind kind, const char *name)
{
    AUTO_BUFFER struct buffer text = {0};
    struct json_writer writer;
    json_begin(&writer, &text, false);
    json_open_object(&writer, NULL);
    json_open_object(&writer, need_keys[kind].section);
    json_put_strings(&writer, need_keys[kind].list, STRINGS(name));
    json_close_object(&writer);
    json_close_object(&writer);
    json_end(&writer);
    struct json *document;
    struct policy trial = policy_blank("trial");
    return strlen(name) < PATH_MAX && json_parse(text.data, text.size, 0, &document) == 0 &&
           policy_apply(document, &trial) == 0;
}

static void need_allowed(struct study *study, enum need_kind kind, strings allowed,
                         const char *name, const char *why)
{
    const char *key = arena_format("%s.%s", need_keys[kind].section, need_keys[kind].list);
    if (!policy_accepts(kind, name))
        add_finding(&study->run, NEED_NOTHING, name,
                    arena_format("%s, and %s cannot name it", why, key));
    else if (strings_contain(allowed, name))
        add_finding(&study->run, NEED_NOTHING, name,
                    arena_format("%s, but %s has it now", why, key));
    else
        add_finding(&study->run, kind, name, why);
}

static void study_denial(struct study *study, const struct json *record)
{
    struct studied_run *run = &study->run;
    const char *name = json_get_text(record, "syscall");
    const char *detail = json_get_text(record, "detail");
    if (!name)
        add_finding(run, NEED_NOTHING, "direct network access",
                    "only the proxy leads out; list the destination in network.allow, and use a "
                    "client that honours HTTPS_PROXY");
    else if (detail)
        add_finding(run, NEED_NOTHING, arena_format("%s %s", name, detail),
                    "the call is allowed, but no policy allows these arguments");
    else if (strings_contain(study->policy->syscalls.deny, name))
        add_finding(run, NEED_NOTHING, name, "syscalls.deny names it; take it out there");
    else
        need_allowed(study, NEED_SYSCALL, study->policy->syscalls.allow, name, "it was denied");
}

static bool is_true(const struct json *record, const char *key)
{
    return json_get(record, key) && text_equal(json_get(record, key)->text, "true");
}

static void study_egress(struct study *study, const struct json *record)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789.-_:[]";
    const char *host = json_get_text(record, "host");
    const char *refusal = json_get_text(record, "refusal");
    if (!host || is_true(record, "allowed"))
        return;
    bool bare_ipv6 = strchr(host, ':') && host[0] != '[';
    const char *name = arena_format("%s%s%s:%" PRIu64, bare_ipv6 ? "[" : "", host,
                                    bare_ipv6 ? "]" : "", json_get_number(record, "port"));
    /* The workload chose the host: "*.com" must not become a wildcard. */
    if (is_true(record, "unlisted") && !host[strspn(host, plain)])
        need_allowed(study, NEED_DESTINATION, study->policy->network.allow, name,
                     "the proxy refused it");
    else
        add_finding(&study->run, NEED_NOTHING, name, refusal ? refusal : "the proxy refused it");
}

static void study_dead_port(struct study *study, const struct json *record)
{
    const struct port_set *open = &study->policy->network.inbound;
    const char *protocol = json_get_text(record, "protocol");
    const char *refusal = json_get_text(record, "refusal");
    uint64_t port = json_get_number(record, "port");
    const char *name = arena_format("%" PRIu64, port);
    bool open_now = open->published || port_set_lists(open, (uint16_t)port);
    if (is_true(record, "unlisted"))
        need_allowed(study, NEED_PORT, STRINGS(open_now ? name : NULL), name,
                     "the caller published this port, and it stayed closed");
    else if (protocol && refusal)
        add_finding(&study->run, NEED_NOTHING, arena_format("%s/%s", name, protocol), refusal);
}

static void study_refusal(struct study *study, const struct json *record)
{
    const struct json *needs = json_get(record, "needs");
    const char *key = json_get_text(needs, "key");
    const char *value = json_get_text(needs, "value");
    const char *message = json_get_text(record, "message");
    study->run.before_refusal = study->run.findings.size;
    study->run.refused_exec = json_get_number(record, "exec");
    if (value && text_equal(key, "mounts.allow"))
        need_allowed(study, NEED_MOUNT, study->policy->mounts.allow, value, "it was refused");
    else if (value && text_equal(key, "hooks.allow"))
        need_allowed(study, NEED_HOOK, study->policy->hooks, value, "it was refused");
    else if (message)
        add_finding(&study->run, NEED_NOTHING, "the refusal", message);
}

static void study_rule(struct study *study, const struct json *record)
{
    if (!TEXT_IS_ONE_OF(json_get_text(record, "action"), "refuse", "kill"))
        return;
    EACH(rule, study->policy->rules) {
        if (rule->action <= RULE_FLAG || !text_equal(rule->name, json_get_text(record, "rule")))
            continue;
        /* A refusal is logged just before the rule that caused it, which says more. */
        if (study->run.just_refused && study->run.findings.size &&
            study->run.refused_exec == json_get_number(record, "exec"))
            buffer_resize(&study->run.findings, study->run.before_refusal);
        study->run.just_refused = false;
        add_finding(&study->run, NEED_RULE, rule->name, "it stopped the run");
    }
}

static void note_limits(uint64_t limits[LIMIT_COUNT], const struct json *record)
{
    const struct json *logged = json_get(record, "limits");
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++)
        if (json_get(logged, limit_types[limit].record_name))
            limits[limit] = json_get_number(logged, limit_types[limit].record_name);
}

/* The log cannot tell how much more the run needed, so the limit is doubled. */
static void raise_limit(struct study *study, size_t limit, uint64_t had)
{
    const struct limit_type *type = &limit_types[limit];
    const struct bounds *now = &study->policy->limits[limit];
    struct bounds *raised = &study->run.raised[limit];
    if (!had)
        had = now->fallback;
    const char *reached = arena_format("the run reached %s", type->format(had));
    if (had >= 1ULL << 60 || (had != now->fallback && had != now->max)) {
        add_finding(&study->run, NEED_NOTHING, type->name,
                    arena_format("%s, which is not the policy's setting; the caller can ask for "
                                 "more",
                                 reached));
        return;
    }
    if (had == now->fallback)
        raised->fallback = 2 * had;
    raised->idle = raised->fallback && now->idle;
    bool max_follows = raised->fallback && type->default_is_ceiling && !now->max_given;
    if (2 * had > now->max && 2 * had > raised->max && !max_follows)
        raised->max = 2 * had;
    add_finding(&study->run, NEED_LIMIT, type->name,
                arena_format("%s; twice that is a guess", reached));
}

static void study_failed_write(struct study *study, const struct json *record)
{
    const struct json *write = json_get(record, "failed_write");
    const char *scratch = json_get_text(write, "scratch");
    const char *place = json_get_text(write, "place");
    const char *message = json_get_text(record, "message");
    if (scratch)
        need_allowed(study, NEED_SCRATCH, study->policy->mounts.scratch, scratch,
                     "a write there failed");
    else if (write)
        add_finding(&study->run, NEED_NOTHING, place ? place : "a write",
                    message ? message : "it failed");
}

static void study_exit(struct study *study, const struct json *record, const uint64_t *limits)
{
    const char *name = json_get_text(record, "limit");
    const char *reason = json_get_text(record, "reason");
    const char *message = json_get_text(record, "message");
    bool forks = json_get_number(record, "refused_forks") && json_get_number(record, "exit_code");
    enum limit reached = limit_named(name                                                ? name
                                     : text_equal(reason, exit_reason_names[REASON_OOM]) ? "memory"
                                                                                         : reason);
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (limit == reached || (forks && limit == LIMIT_PIDS))
            raise_limit(study, limit, limits[limit] ? limits[limit] : study->run.limits[limit]);
    if (name && reached == LIMIT_COUNT)
        add_finding(&study->run, NEED_NOTHING, name, message ? message : "it ended the run");
    study_failed_write(study, record);
    study->run.failed |= json_get_number(record, "exit_code") &&
                         !text_equal(reason, exit_reason_names[REASON_KILLED]);
    /* The last line names only what the sandbox did, so one with no finding is a finding. */
    if (message && !study->run.findings.size)
        add_finding(&study->run, NEED_NOTHING, "the last line", message);
}

static int study_record(void *context, const struct record *record)
{
    struct study *study = context;
    struct studied_run *run = &study->run;
    const struct json *tree = record->tree;
    /* An id can be used again, and a run that is refused may have no `create`. */
    if (record->event == EVENT_CREATE || (record->event == EVENT_REFUSED && !run->created)) {
        buffer_free(&run->findings);
        *run = (struct studied_run){.created = record->event == EVENT_CREATE};
    }
    uint64_t exec = json_get_number(tree, "exec");
    uint64_t *limits = exec ? run->exec_limits[exec % EXECS_REMEMBERED] : run->limits;
    note_limits(limits, tree);
    if (record->event == EVENT_DENIED)
        study_denial(study, tree);
    else if (record->event == EVENT_EGRESS)
        study_egress(study, tree);
    else if (record->event == EVENT_DEAD_PORT)
        study_dead_port(study, tree);
    else if (record->event == EVENT_REFUSED)
        study_refusal(study, tree);
    else if (record->event == EVENT_RULE)
        study_rule(study, tree);
    else if (record->event == EVENT_EXIT)
        study_exit(study, tree, limits);
    else if (record->event == EVENT_DELETE)
        run->created = false;
    if (record->event != EVENT_RULE)
        run->just_refused = record->event == EVENT_REFUSED;
    return 0;
}

int needs_find(const struct policy *policy, const char *id, struct needs *out)
{
    *out = (struct needs){.id = query_resolve_id(policy->audit.dir, id)};
    struct study study = {.policy = policy};
    struct query query = {policy->audit.dir, .detailed = EVERY_EVENT, .visit = study_record,
                          .owner = &study};
    query.filter = (struct record_filter){.id = out->id, .whole_id = true};
    int result = out->id ? query_run(&query) : -1;

    const struct finding *found = (const struct finding *)study.run.findings.data;
    for (size_t i = 0; i < study.run.findings.size / sizeof *found; i++)
        *LIST_ADD(&out->list) =
            (struct need){found[i].kind, arena_text(found[i].name), arena_text(found[i].why),
                          danger_of(found[i].kind, found[i].name)};
    if (study.run.overflowed)
        *LIST_ADD(&out->list) =
            (struct need){NEED_NOTHING, "the rest",
                          arena_format("only the first %d are listed", MAX_NEEDS), NULL};
    out->failed = study.run.failed;
    memcpy(out->raised, study.run.raised, sizeof out->raised);
    buffer_free(&study.run.findings);
    return result;
}
