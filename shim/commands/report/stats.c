/* `audit stats`: totals, in one pass and bounded memory. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/columns.h"
#include "base/units.h"
#include "commands/report/print.h"
#include "commands/report/report.h"
#include "commands/report/tally.h"

enum {
    TOP = 10
};

enum ranking {
    REASONS,
    DENIALS,
    RULES,
    DESTINATIONS,
    RANKINGS,
};

static const struct {
    const char *key, *heading;
} ranking_names[RANKINGS] = {
    [REASONS] = {"reasons", "EXIT REASON"},
    [DENIALS] = {"top_denials", "DENIED"},
    [RULES] = {"top_rules", "RULE"},
    [DESTINATIONS] = {"top_refused_destinations", "REFUSED DESTINATION"},
};

struct slow {
    uint64_t wall_ms, cpu_ms, memory_peak_bytes, exec;
    char id[TALLY_MAX_NAME], reason[16];
    struct timestamp ended;
};

struct stats {
    uint64_t records, runs, refused, failures, flagged, execs, failed_execs, wall_ms, cpu_ms;
    struct name_tally rankings[RANKINGS];
    struct name_tally flagged_ids; /* of runs that have not ended */
    struct slow slowest[TOP];
    size_t slow_count;
};

static void rank_by_time(struct stats *stats, const struct record *record, const char *reason)
{
    uint64_t wall_ms = json_get_number(record->tree, "wall_ms");
    if (stats->slow_count == TOP && wall_ms <= stats->slowest[TOP - 1].wall_ms)
        return;
    stats->slow_count += stats->slow_count < TOP;
    struct slow *slow = &stats->slowest[stats->slow_count - 1];
    for (; slow > stats->slowest && slow[-1].wall_ms < wall_ms; slow--)
        *slow = slow[-1];
    *slow = (struct slow){.wall_ms = wall_ms,
                          .cpu_ms = json_get_number(record->tree, "cpu_ms"),
                          .memory_peak_bytes = json_get_number(record->tree, "memory_peak_bytes"),
                          .exec = json_get_number(record->tree, "exec")};
    snprintf(slow->id, sizeof slow->id, "%s", record->id);
    snprintf(slow->reason, sizeof slow->reason, "%s", reason);
    snprintf(slow->ended.text, sizeof slow->ended.text, "%s", record->time);
}

static const char *text_or_unknown(const struct record *record, const char *key)
{
    return record_text(record, key) ? record_text(record, key) : "unknown";
}

static void count_exit(struct stats *stats, const struct record *record)
{
    const char *reason = text_or_unknown(record, "reason");
    if (record_text(record, "exec")) {
        stats->failed_execs += record_is_failed_exit(record);
    } else {
        stats->failures += record_is_failed_exit(record);
        stats->wall_ms += json_get_number(record->tree, "wall_ms");
        stats->cpu_ms += json_get_number(record->tree, "cpu_ms");
    }
    tally_add(&stats->rankings[REASONS], reason, 1);
    rank_by_time(stats, record, reason);
}

static uint64_t repeats(const struct record *record)
{
    return record_text(record, "count") ? json_get_number(record->tree, "count") : 1;
}

static void count_denial(struct stats *stats, const struct record *record)
{
    const char *name =
        record_text(record, "network") ? "network access" : text_or_unknown(record, "syscall");
    if (record_text(record, "detail"))
        name = arena_format("%s %s", name, record_text(record, "detail"));
    tally_add(&stats->rankings[DENIALS], name, repeats(record));
}

static void count_rule(struct stats *stats, const struct record *record)
{
    tally_add(&stats->rankings[RULES], text_or_unknown(record, "rule"), 1);
    stats->flagged += !tally_has(&stats->flagged_ids, record->id);
    tally_add(&stats->flagged_ids, record->id, 1);
}

static int count_record(void *context, const struct record *record)
{
    struct stats *stats = context;
    stats->records++;
    stats->runs += record->event == EVENT_CREATE;
    stats->refused += record->event == EVENT_REFUSED;
    stats->execs += record->event == EVENT_EXEC;
    if (record->event == EVENT_CREATE || record->event == EVENT_DELETE)
        tally_remove(&stats->flagged_ids, record->id);
    else if (record->event == EVENT_EXIT)
        count_exit(stats, record);
    else if (record->event == EVENT_DENIED)
        count_denial(stats, record);
    else if (record->event == EVENT_RULE)
        count_rule(stats, record);
    else if (record->event == EVENT_EGRESS && text_equal(record_text(record, "allowed"), "false"))
        tally_add(
            &stats->rankings[DESTINATIONS],
            arena_format("%s:%s", text_or_unknown(record, "host"), text_or_unknown(record, "port")),
            repeats(record));
    return 0;
}

/* The part can be the greater when --since leaves out a run's beginning. */
static double share(uint64_t part, uint64_t whole)
{
    return part < whole ? (double)part / (double)whole : part != 0;
}

static double flagged_rate(const struct stats *stats)
{
    return share(stats->flagged, stats->runs + stats->refused);
}

static void put_slowest(struct json_writer *writer, const struct stats *stats)
{
    json_open_array(writer, "slowest");
    for (const struct slow *slow = stats->slowest; slow < stats->slowest + stats->slow_count;
         slow++) {
        json_open_object(writer, NULL);
        json_put_text(writer, "id", slow->id);
        if (slow->exec)
            json_put_number(writer, "exec", slow->exec);
        json_put_text(writer, "time", slow->ended.text);
        json_put_text(writer, "reason", slow->reason);
        json_put_number(writer, "wall_ms", slow->wall_ms);
        json_put_number(writer, "cpu_ms", slow->cpu_ms);
        json_put_number(writer, "memory_peak_bytes", slow->memory_peak_bytes);
        json_close_object(writer);
    }
    json_close_array(writer);
}

static void print_for_programs(const struct stats *stats)
{
    struct buffer text = {0};
    struct json_writer writer;
    json_begin(&writer, &text, true);
    json_open_object(&writer, NULL);
    json_put_number(&writer, "records", stats->records);
    json_put_number(&writer, "runs", stats->runs);
    json_put_number(&writer, "refused", stats->refused);
    json_put_number(&writer, "failures", stats->failures);
    json_put_number(&writer, "flagged", stats->flagged);
    json_put_decimal(&writer, "flagged_rate", arena_format("%.6g", flagged_rate(stats)));
    json_put_number(&writer, "execs", stats->execs);
    json_put_number(&writer, "failed_execs", stats->failed_execs);
    json_put_number(&writer, "wall_ms", stats->wall_ms);
    json_put_number(&writer, "cpu_ms", stats->cpu_ms);
    for (size_t ranking = 0; ranking < RANKINGS; ranking++) {
        tallied_list top = tally_top(&stats->rankings[ranking], TOP);
        json_open_array(&writer, ranking_names[ranking].key);
        EACH(entry, top) {
            json_open_object(&writer, NULL);
            json_put_text(&writer, "name", entry->name);
            json_put_number(&writer, "count", entry->count);
            json_close_object(&writer);
        }
        json_close_array(&writer);
    }
    put_slowest(&writer, stats);
    json_close_object(&writer);
    print_json_from(&writer);
}

static const char *with_share(uint64_t count, double part)
{
    return arena_format("%" PRIu64 " (%.1f%%)", count, 100 * part);
}

static void print_if_filled(const struct columns *table)
{
    if (table->rows.count > 1) {
        putchar('\n');
        columns_print(table);
    }
}

static void print_slowest(const struct stats *stats)
{
    struct columns table = {0};
    columns_add_row(&table, CELLS("SLOWEST", "TIME", "CPU", "MEMORY", "REASON", "ENDED"));
    for (size_t i = 0; i < stats->slow_count; i++) {
        const struct slow *slow = &stats->slowest[i];
        const char *name = short_id(slow->id);
        columns_add_row(
            &table, CELLS(slow->exec ? arena_format("%s exec %" PRIu64, name, slow->exec) : name,
                          about_duration(slow->wall_ms), about_duration(slow->cpu_ms),
                          about_size(slow->memory_peak_bytes), slow->reason, slow->ended.text));
    }
    print_if_filled(&table);
}

static void print_for_people(const struct stats *stats)
{
    struct columns totals = {0};
    columns_add_row(&totals, CELLS("Runs", format_count(stats->runs)));
    columns_add_row(&totals, CELLS("Refused", format_count(stats->refused)));
    columns_add_row(&totals, CELLS("Failures", with_share(stats->failures,
                                                          share(stats->failures, stats->runs))));
    columns_add_row(&totals, CELLS("Flagged", with_share(stats->flagged, flagged_rate(stats))));
    columns_add_row(&totals, CELLS("Execs", arena_format("%" PRIu64 " (%" PRIu64 " failed)",
                                                         stats->execs, stats->failed_execs)));
    columns_add_row(&totals, CELLS("Run time", about_duration(stats->wall_ms)));
    columns_add_row(&totals, CELLS("CPU time", about_duration(stats->cpu_ms)));
    columns_print(&totals);
    for (size_t ranking = 0; ranking < RANKINGS; ranking++) {
        tallied_list top = tally_top(&stats->rankings[ranking], TOP);
        struct columns table = {0};
        columns_add_row(&table, CELLS(ranking_names[ranking].heading, "COUNT"));
        EACH(entry, top)
            columns_add_row(&table, CELLS(entry->name, format_count(entry->count)));
        print_if_filled(&table);
    }
    print_slowest(stats);
}

int report_stats(const char *dir, const struct record_filter *filter, bool json)
{
    const uint64_t detailed = EVENT_BIT(EVENT_EXIT) | EVENT_BIT(EVENT_DENIED) |
                              EVENT_BIT(EVENT_RULE) | EVENT_BIT(EVENT_EGRESS);
    struct stats stats = {0};
    struct query query = {dir, *filter, detailed, .visit = count_record, .owner = &stats};
    int result = query_run(&query);
    if (result == 0)
        (json ? print_for_programs : print_for_people)(&stats);
    for (size_t ranking = 0; ranking < RANKINGS; ranking++)
        tally_free(&stats.rankings[ranking]);
    tally_free(&stats.flagged_ids);
    return result < 0 ? -1 : print_finish();
}
