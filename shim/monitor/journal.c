/* The records of a process's run. */
#include "base/clock.h"
#include "monitor/records.h"
#include "monitor/run.h"

enum {
    FIRST_FLUSH_MS = 250,
    LONGEST_FLUSH_MS = 60000,
};

void journal_begin(const struct run *run, struct audit_record *record, enum audit_event event)
{
    record_begin(record, run->plan->request.id, event, run->process->number);
}

int journal_commit(struct run *run, struct audit_record *record)
{
    if (audit_commit(record, &run->policy->audit) == 0)
        return 0;
    run_stop_on_failure(run);
    return -1;
}

static void put_code(struct json_writer *json, const struct run *run)
{
    static const char *const sources[] = {
        [CODE_INLINE] = "inline", [CODE_SCRIPT] = "script", [CODE_STDIN] = "stdin"};
    const struct code_place *place = &run->process->code;
    const struct code_facts *code = &run->tripwire.code;
    if (place->source == CODE_NONE)
        return;
    json_open_object(json, "code");
    json_put_text(json, "source", sources[place->source]);
    /* What is no file may be no path either, but code that was taken for one. */
    if (place->source == CODE_SCRIPT && code->digest.hex[0])
        json_put_text(json, "path", place->text);
    if (code->digest.hex[0]) {
        json_put_text(json, "sha256", code->digest.hex);
        json_put_number(json, "bytes", code->bytes);
    }
    json_put_text(json, "signed_by", code->signer[0] ? code->signer : NULL);
    json_close_object(json);
}

int journal_start(struct run *run)
{
    struct audit_record record;
    bool main = run_is_main(run);
    journal_begin(run, &record, main ? EVENT_START : EVENT_EXEC);
    json_put_text(&record.json, "program", run->program);
    if (main)
        json_put_strings(&record.json, "args",
                         args_for_log(run->process->asked_args, run->policy->masks));
    else
        record_put_process(&record.json, run->plan, run->process);
    put_code(&record.json, run);

    /* In this order, a crash between the two costs a needless exit record and not a missing one. */
    if (run_marker_set_started(run->journal.marker) < 0 ||
        audit_commit(&record, &run->policy->audit) < 0)
        return -1;
    run->journal.owes_exit = true;
    tripwire_log(run);
    return run->stop.reason ? fail("%s", run->stop.message) : 0;
}

void journal_soon(struct run *run)
{
    if (run->journal.flush.due_ms)
        return;
    /* Each wait is twice the last, so a flood's records grow far slower than the flood. */
    uint64_t doubled =
        run->journal.flush_interval_ms ? run->journal.flush_interval_ms * 2 : FIRST_FLUSH_MS;
    run->journal.flush_interval_ms = doubled < LONGEST_FLUSH_MS ? doubled : LONGEST_FLUSH_MS;
    run->journal.flush.due_ms = clock_monotonic_ms() + run->journal.flush_interval_ms;
}

void journal_flush(void *run, short events)
{
    (void)events;
    struct arena_mark mark = arena_mark();
    denials_flush(run);
    programs_flush(run);
    network_flush(run);
    arena_release(mark);
}

static void put_input(struct json_writer *json, const struct code_facts *input)
{
    if (!input->bytes)
        return;
    json_open_object(json, "stdin");
    json_put_text(json, "sha256", input->digest.hex);
    json_put_number(json, "bytes", input->bytes);
    json_put_text(json, "signed_by", input->signer[0] ? input->signer : NULL);
    json_close_object(json);
}

static void put_failed_write(struct json_writer *json, const struct failed_write *write)
{
    if (!write->error)
        return;
    json_open_object(json, "failed_write");
    json_put_text(json, "error", write->error);
    json_put_text(json, "place", write->place);
    json_put_text(json, "scratch", write->scratch);
    json_close_object(json);
}

void journal_exit(struct run *run)
{
    const struct outcome *outcome = &run->verdict.outcome;
    struct audit_record record;
    struct json_writer *json = &record.json;
    journal_begin(run, &record, EVENT_EXIT);
    json_put_signed(json, "exit_code", outcome->exit_code);
    json_put_text(json, "reason", exit_reason_names[outcome->reason]);
    json_put_text(json, "limit", run->stop.limit);
    json_put_text(json, "message", outcome->message[0] ? outcome->message : NULL);
    json_put_number(json, "wall_ms", outcome->wall_ms);
    json_put_number(json, "cpu_ms", outcome->cpu_ms);
    json_put_number(json, "memory_peak_bytes", outcome->memory_peak_bytes);
    json_put_number(json, "stdout_bytes", outcome->stdout_bytes);
    json_put_number(json, "stderr_bytes", outcome->stderr_bytes);
    if (run->verdict.refused_forks)
        json_put_number(json, "refused_forks", run->verdict.refused_forks);
    put_failed_write(json, &run->verdict.failed_write);
    put_input(json, &run->streams.totals.input);
    if (run->policy->audit.output_tail)
        json_put_bytes(json, "output_tail", run->streams.tail.data, run->streams.tail.size);
    /* Otherwise the marker stays, and `delete` tries again. */
    if (audit_commit(&record, &run->policy->audit) == 0)
        run->journal.owes_exit = false;
}
