#include "monitor/records.h"

#include <signal.h>
#include <string.h>

#include "base/units.h"

void record_begin(struct audit_record *record, const char *id, enum audit_event event,
                  unsigned exec)
{
    audit_begin(record, id, event);
    if (exec)
        json_put_number(&record->json, "exec", exec);
}

void record_put_changes(struct json_writer *json, change_list changes)
{
    json_open_array(json, "changes");
    EACH(change, changes) {
        json_open_object(json, NULL);
        json_put_text(json, "field", change->field);
        json_put_text(json, "from", change->from);
        json_put_text(json, "to", change->to);
        json_put_text(json, "why", change->why);
        json_close_object(json);
    }
    json_close_array(json);
}

static void put_limits(struct json_writer *json, const uint64_t limits[LIMIT_COUNT])
{
    json_open_object(json, "limits");
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++) {
        if (limits[limit] == UNLIMITED)
            json_put_null(json, limit_types[limit].record_name);
        else
            json_put_number(json, limit_types[limit].record_name, limits[limit]);
    }
    json_close_object(json);
}

static void put_caller(struct json_writer *json, const struct plan *plan)
{
    const struct caller *caller = &plan->caller;
    json_put_text(json, "policy", plan->request.policy->name);
    json_put_text(json, "engine", engine_names[caller->engine]);
    json_put_text(json, "bundle", plan->request.bundle);
    json_put_text(json, "namespace", caller->namespace);
    json_put_text(json, "pod", caller->pod);
    json_put_text(json, "container", caller->container);
    json_put_text(json, "image", caller->image);
}

static void put_command(struct json_writer *json, const struct plan *plan,
                        const struct launch_process *run)
{
    json_put_text(json, "session", run->session ? run->session : plan->caller.session);
    json_put_strings(json, "args", args_for_log(run->asked_args, plan->request.policy->masks));
}

void record_put_process(struct json_writer *json, const struct plan *plan,
                        const struct launch_process *run)
{
    put_command(json, plan, run);
    json_put_number(json, "uid", run->process.user.uid);
    json_put_number(json, "gid", run->process.user.gid);
    put_limits(json, run->limits);
    record_put_changes(json, run->verdict.changes);
}

int record_create(const struct plan *plan)
{
    struct audit_record record;
    audit_begin(&record, plan->request.id, EVENT_CREATE);
    put_caller(&record.json, plan);
    json_put_text(&record.json, "delegate", plan->delegate ? plan->delegate->path : NULL);
    record_put_process(&record.json, plan, &plan->main);
    return audit_commit(&record, &plan->request.policy->audit);
}

/* A failure may quote the program's name, which by mistake is often a whole command with its code.
 */
static const char *refusal_for_log(const struct plan *plan, const struct launch_process *run,
                                   const struct failure *failure)
{
    mask_list masks = plan->request.policy->masks;
    const char *rest = message_for_log(failure->text + failure->after_name, masks);
    if (!failure->after_name)
        return rest;
    strings args = args_for_log(run->asked_args, masks);
    return arena_format("exec: \"%s\"%s", args.count ? args.items[0] : "", rest);
}

void record_refusal(const struct plan *plan, const struct launch_process *run)
{
    KEEP_FAILURE;
    struct audit_record record;
    record_begin(&record, plan->request.id, EVENT_REFUSED, run->number);
    put_caller(&record.json, plan);
    put_command(&record.json, plan, run);
    json_put_text(&record.json, "message", refusal_for_log(plan, run, &kept));
    if (run->verdict.needs.key) {
        json_open_object(&record.json, "needs");
        json_put_text(&record.json, "key", run->verdict.needs.key);
        json_put_text(&record.json, "value", run->verdict.needs.value);
        json_close_object(&record.json);
    }
    (void)audit_commit(&record, &plan->request.policy->audit);
}

void record_unread_request(const struct request *request)
{
    struct plan nothing = {.request = *request};
    record_refusal(&nothing, &nothing.main);
}

int record_update(const struct plan *plan, const uint64_t limits[LIMIT_COUNT], change_list changes)
{
    struct audit_record record;
    audit_begin(&record, plan->request.id, EVENT_UPDATE);
    put_limits(&record.json, limits);
    record_put_changes(&record.json, changes);
    return audit_commit(&record, &plan->request.policy->audit);
}

int record_event(const struct audit_settings *audit, const char *id, enum audit_event event)
{
    struct audit_record record;
    audit_begin(&record, id, event);
    return audit_commit(&record, audit);
}

int record_lost_exit(const struct audit_settings *audit, const char *id, unsigned number)
{
    struct audit_record record;
    record_begin(&record, id, EVENT_EXIT, number);
    json_put_number(&record.json, "exit_code", 128 + SIGKILL);
    json_put_text(&record.json, "reason", exit_reason_names[REASON_KILLED]);
    json_put_text(&record.json, "message", "its monitor ended first, so its usage is unknown");
    json_put_bool(&record.json, "recovered", true);
    return audit_commit(&record, audit);
}
