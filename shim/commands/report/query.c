#include "commands/report/query.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "commands/report/tally.h"

enum {
    FOLLOW_PAUSE_US = 100000,
    FIRST_STEP_BYTES = 256 << 10,
    LONGEST_STEP_BYTES = 16 << 20,
};

struct record_search {
    const struct query *query;
    bool by_owner;
    struct name_tally owned; /* the runs and execs of that owner which have not ended */
    uint64_t matched;
    struct position last_match;
};

static bool owner_matches(const struct record_filter *filter, const struct json *record)
{
    static const char *const keys[] = {"session", "image", "container", "pod", "namespace"};
    for (enum owner_kind kind = 0; kind < OWNER_KINDS; kind++)
        if (filter->owner[kind] &&
            !text_equal(filter->owner[kind], json_get_text(record, keys[kind])))
            return false;
    return true;
}

/* Only the record that begins a run or an exec says whose it is, so this sees them all. */
static bool is_owned(struct record_search *search, struct record *record)
{
    enum audit_event event = record->event;
    bool begins = event == EVENT_CREATE || event == EVENT_EXEC;
    bool names_owner = begins || event == EVENT_REFUSED;
    /* Any record may belong to an exec, and only its `exec` member tells. */
    if ((!names_owner && !search->owned.names) || !record_parse(record))
        return false;
    const char *exec = record_text(record, "exec");
    const char *process = exec ? arena_format("%s %s", exec, record->id) : record->id;
    bool named = names_owner && owner_matches(&search->query->filter, record->tree);
    if (named && begins)
        tally_add(&search->owned, process, 1);
    else if (event == EVENT_CREATE || (exec && event == EVENT_EXEC))
        tally_remove(&search->owned, process);
    bool owned =
        named || tally_has(&search->owned, record->id) || tally_has(&search->owned, process);
    if (event == (exec ? EVENT_EXIT : EVENT_DELETE))
        tally_remove(&search->owned, process);
    return owned;
}

static bool matches(struct record_search *search, struct record *record)
{
    const struct query *query = search->query;
    const struct record_filter *filter = &query->filter;
    if (filter->id && !(filter->whole_id ? text_equal(record->id, filter->id)
                                         : !!text_after(record->id, filter->id)))
        return false;
    if (search->by_owner && !is_owned(search, record))
        return false;
    if ((*filter->since.text && strcmp(record->time, filter->since.text) < 0) ||
        (*filter->until.text && strcmp(record->time, filter->until.text) >= 0))
        return false;
    if (filter->events.count && !strings_contain(filter->events, record->event_name))
        return false;
    bool is_exit = record->event == EVENT_EXIT;
    if (filter->reasons.count &&
        !(is_exit &&
          strings_contain(filter->reasons, json_get_text(record_parse(record), "reason"))))
        return false;
    if (filter->failed && record->event != EVENT_REFUSED &&
        !(is_exit && record_parse(record) && record_is_failed_exit(record)))
        return false;
    return !(query->detailed & EVENT_BIT(record->event)) || record_parse(record);
}

static int read_to_end(struct record_search *search, struct log_reader *reader)
{
    const struct query *query = search->query;
    uint64_t damaged = 0;
    struct line line;
    int more;
    while ((more = reader_next(reader, &line)) > 0) {
        if (*query->to.day.file && !position_before(&reader->line_at, &query->to))
            return 0;
        struct arena_mark mark = arena_mark();
        struct record record;
        int result = 0;
        if (record_read(line, &record) && matches(search, &record)) {
            search->matched++;
            search->last_match = reader->line_at;
            result = query->visit ? query->visit(query->owner, &record) : 0;
        }
        arena_release(mark);
        if (result < 0)
            return -1;
        damaged += record.damaged;
    }
    if (damaged && !query->quiet && more == 0) {
        fflush(stdout);
        print_notice(arena_format(
            "lines left out as damaged: %" PRIu64 "; `agentsbx audit verify` finds them", damaged));
    }
    return more;
}

static bool is_by_owner(const struct record_filter *filter)
{
    for (enum owner_kind kind = 0; kind < OWNER_KINDS; kind++)
        if (filter->owner[kind])
            return true;
    return false;
}

/* No file holds a record later than its date. A run's owner may be named in an earlier one. */
static struct position earliest_match(const struct record_filter *filter)
{
    if (!*filter->since.text || is_by_owner(filter))
        return (struct position){0};
    return (struct position){day_of(filter->since), 0};
}

static int run_search(const struct query *query, struct record_search *search)
{
    *search = (struct record_search){.query = query, .by_owner = is_by_owner(&query->filter)};
    AUTO_READER struct log_reader reader = reader_for(query->dir);
    reader.from = earliest_match(&query->filter);
    if (position_before(&reader.from, &query->from))
        reader.from = query->from;

    int result;
    while ((result = read_to_end(search, &reader)) == 0 && query->follow && fflush(stdout) == 0)
        usleep(FOLLOW_PAUSE_US);
    tally_free(&search->owned);
    return result;
}

int query_run(const struct query *query)
{
    struct record_search search;
    return run_search(query, &search);
}

int query_rewind(const char *dir, const struct record_filter *filter, uint64_t wanted,
                 struct position *from, uint64_t *count)
{
    struct query query = {dir, *filter, .quiet = true};
    struct position earliest = earliest_match(filter);
    struct record_search search;
    *from = (struct position){0};
    *count = 0;
    if (is_by_owner(filter)) { /* which only a reading from the beginning can tell */
        int result = run_search(&query, &search);
        *count = search.matched;
        return result;
    }
    for (off_t step = FIRST_STEP_BYTES;; step += step < LONGEST_STEP_BYTES ? step : 0) {
        query.to = query.from;
        int moved = reader_step_back(dir, &query.from, step);
        if (moved <= 0 || position_before(&query.from, &earliest))
            return moved < 0 ? -1 : 0;
        if (run_search(&query, &search) < 0)
            return -1;
        *from = query.from;
        *count += search.matched;
        if (wanted == 1 && *count) {
            *from = search.last_match;
            *count = 1;
        }
        if (*count >= wanted)
            return 0;
    }
}

struct lookup {
    const char *typed;
    struct buffer found, other;
    bool exact;
};

static int note_latest(void *context, const struct record *record)
{
    struct lookup *lookup = context;
    buffer_resize(&lookup->found, 0);
    buffer_add_text(&lookup->found, record->id);
    return 0;
}

static int note_match(void *context, const struct record *record)
{
    struct lookup *lookup = context;
    const char *id = record->id;
    lookup->exact |= text_equal(id, lookup->typed);
    if (!lookup->found.size)
        buffer_add_text(&lookup->found, id);
    else if (!lookup->other.size && !text_equal(id, lookup->found.data))
        buffer_add_text(&lookup->other, id);
    return 0;
}

static const char *conclude(const struct lookup *lookup, const char *dir)
{
    if (lookup->exact)
        return lookup->typed;
    if (lookup->other.size)
        error_set(0, "\"%s\" begins several ids, such as %.80s and %.80s; type more of it",
                  lookup->typed, lookup->found.data, lookup->other.data);
    else if (lookup->found.size)
        return arena_text(lookup->found.data);
    else if (text_equal(lookup->typed, "last"))
        error_set(0, "the audit log at %s holds no run yet", dir);
    else
        error_set(0, "the audit log at %s holds no run whose id begins \"%s\"", dir, lookup->typed);
    return NULL;
}

const char *query_resolve_id(const char *dir, const char *typed)
{
    if (!*typed) {
        error_set(0, "the id is empty; give an id, its beginning, or `last`");
        return NULL;
    }
    struct lookup lookup = {.typed = typed};
    struct query query = {.dir = dir, .quiet = true, .visit = note_match, .owner = &lookup};
    if (text_equal(typed, "last")) {
        struct record_filter runs = {0};
        runs.events = STRINGS(audit_event_names[EVENT_CREATE], audit_event_names[EVENT_REFUSED]);
        query.filter = runs;
        query.visit = note_latest;
        uint64_t count;
        if (query_rewind(dir, &runs, 1, &query.from, &count) < 0)
            return NULL;
    } else {
        query.filter.id = typed;
    }
    const char *id = query_run(&query) < 0 ? NULL : conclude(&lookup, dir);
    buffer_free(&lookup.found);
    buffer_free(&lookup.other);
    return id;
}
