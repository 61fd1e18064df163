/* `audit list` and `audit show`: records, printed as they are read. */
#include <inttypes.h>
#include <stdio.h>

#include "base/columns.h"
#include "base/units.h"
#include "commands/report/describe.h"
#include "commands/report/moment.h"
#include "commands/report/print.h"
#include "commands/report/report.h"

enum {
    SECONDS_SIZE = sizeof "2027-01-02T15:04:05" - 1,
    EVENT_WIDTH = sizeof "protected" - 1,
    MAX_SUMMARY = 200,
};

static const struct columns list_columns = {.widths = {SECONDS_SIZE + 1, 12, EVENT_WIDTH}};
static const struct columns timeline_columns = {.widths = {sizeof "+100.000s" - 1, EVENT_WIDTH}};

struct record_listing {
    bool json;
    uint64_t to_skip;
    bool begun;
    uint64_t began_us;
};

static int list_record(void *context, const struct record *record)
{
    struct record_listing *listing = context;
    if (listing->to_skip) {
        listing->to_skip--;
        return 0;
    }
    if (listing->json) {
        print_json(record->line.text, record->line.size);
        putchar('\n');
    } else {
        columns_print_row(&list_columns, CELLS(arena_format("%.*sZ", SECONDS_SIZE, record->time),
                                               short_id(record->id), record->event_name,
                                               cut_to(summarize_record(record), MAX_SUMMARY)));
    }
    return ferror(stdout) ? print_finish() : 0;
}

int report_list(const char *dir, const struct record_filter *filter,
                const struct list_options *options)
{
    uint64_t count = 0;
    struct position from = {0};
    if (options->tail != UNLIMITED && query_rewind(dir, filter, options->tail, &from, &count) < 0)
        return -1;
    struct record_listing listing = {.json = options->json};
    listing.to_skip = count > options->tail ? count - options->tail : 0;
    if (!options->json)
        columns_print_row(&list_columns, CELLS("TIME", "ID", "EVENT", "WHAT"));
    struct query query = {dir,
                          *filter,
                          EVERY_EVENT,
                          .from = from,
                          .follow = options->follow,
                          .visit = list_record,
                          .owner = &listing};
    return query_run(&query) < 0 ? -1 : print_finish();
}

static void print_heading(struct record_listing *listing, const struct record *record,
                          uint64_t time_us)
{
    if (listing->begun)
        putchar('\n');
    print_escaped_line(arena_format("Run %s, begun %s", record->id, record->time));
    listing->begun = true;
    listing->began_us = time_us;
}

static int show_record(void *context, const struct record *record)
{
    struct record_listing *listing = context;
    uint64_t time_us = listing->began_us;
    (void)parse_timestamp(record->time, &time_us);
    if (!listing->begun || record->event == EVENT_CREATE)
        print_heading(listing, record, time_us);

    const char *offset =
        arena_format("%+.3fs", (double)(int64_t)(time_us - listing->began_us) / 1e6);
    strings lines = describe_record(record);
    EACH(line, lines)
        columns_print_row(&timeline_columns, line == lines.items
                                                 ? CELLS(offset, record->event_name, *line)
                                                 : CELLS(NULL, NULL, *line));
    return 0;
}

int report_timeline(const char *dir, const char *id, bool json)
{
    struct record_listing listing = {.json = json};
    struct query query = {dir, .detailed = EVERY_EVENT, .visit = json ? list_record : show_record,
                          .owner = &listing};
    query.filter = (struct record_filter){.id = query_resolve_id(dir, id), .whole_id = true};
    if (!query.filter.id)
        return -1;
    /* `last` is one run, so earlier ones with the same id need not be looked for. */
    struct record_filter creation = {.id = query.filter.id,
                                     .whole_id = true,
                                     .events = STRINGS(audit_event_names[EVENT_CREATE])};
    uint64_t count;
    if (text_equal(id, "last") && query_rewind(dir, &creation, 1, &query.from, &count) < 0)
        return -1;
    return query_run(&query) < 0 ? -1 : print_finish();
}
