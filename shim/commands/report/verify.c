/* `audit verify`: follows the chain from the first record to the last. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/fd.h"
#include "commands/report/print.h"
#include "commands/report/report.h"

enum {
    MAX_PROBLEMS_LISTED = 20
};

struct check {
    uint64_t records, problem_count;
    strings problems;
    struct trailer first;
    struct link last;
    struct link expired; /* the last record that retention says it deleted */
    struct link earlier; /* the head to look for; its number may be 0 */
    bool earlier_found;
};

/* The arguments are not evaluated past the limit, so a ruined log costs no more memory. */
#define ADD_PROBLEM(check, ...)                                         \
    do {                                                                \
        if ((check)->problem_count++ < MAX_PROBLEMS_LISTED)             \
            strings_add(&(check)->problems, arena_format(__VA_ARGS__)); \
    } while (0)

static const char *place_of(const struct log_reader *reader)
{
    return arena_format("%s line %" PRIu64, reader->day.file, reader->line_number);
}

static const char *missing(uint64_t first, uint64_t last)
{
    if (first == last)
        return arena_format("record %" PRIu64 " is missing", first);
    return arena_format("records %" PRIu64 " to %" PRIu64 " are missing", first, last);
}

static bool same_hash(const struct digest *a, const struct digest *b)
{
    return strcmp(a->hex, b->hex) == 0;
}

static int parse_head(const char *text, struct link *out)
{
    const char *colon = strchr(text, ':');
    const char *hash = colon ? colon + 1 : text;
    if (!is_hash(hash) ||
        (colon && !text_to_number(arena_copy(text, (size_t)(colon - text)), &out->seq)))
        return fail("--head: \"%.100s\" is not a head as `audit verify` prints it", text);
    memcpy(out->hash.hex, hash, sizeof out->hash.hex);
    return 0;
}

static void note_expiry(struct check *check, struct line line)
{
    struct record record;
    struct arena_mark mark = arena_mark();
    if (record_read(line, &record) && record.event == EVENT_EXPIRED && !*record.id) {
        const char *hash = json_get_text(record_parse(&record), "last_hash");
        uint64_t seq = json_get_number(record.tree, "last_seq");
        if (hash && is_hash(hash) && seq > check->expired.seq) {
            check->expired.seq = seq;
            memcpy(check->expired.hash.hex, hash, sizeof check->expired.hash.hex);
        }
    }
    arena_release(mark);
}

static void check_order(struct check *check, const struct log_reader *reader,
                        const struct trailer *trailer)
{
    uint64_t seq = trailer->link.seq;
    if (seq > check->last.seq + 1)
        ADD_PROBLEM(check, "%s: %s before it", place_of(reader),
                    missing(check->last.seq + 1, seq - 1));
    else if (seq <= check->last.seq)
        ADD_PROBLEM(check, "%s: record %" PRIu64 " is out of order, after record %" PRIu64,
                    place_of(reader), seq, check->last.seq);
    else if (!same_hash(&trailer->prev, &check->last.hash))
        ADD_PROBLEM(check, "%s: record %" PRIu64 " follows a record that was replaced",
                    place_of(reader), seq);
}

static void check_line(struct check *check, const struct log_reader *reader, struct line line)
{
    struct trailer trailer;
    if (!chain_read_trailer(line.text, line.size, &trailer)) {
        ADD_PROBLEM(check, "%s: not a record", place_of(reader));
        return;
    }
    struct digest actual = digest_of(line.text, trailer.hashed);
    if (same_hash(&actual, &trailer.link.hash))
        note_expiry(check, line);
    else
        ADD_PROBLEM(check, "%s: record %" PRIu64 " was edited", place_of(reader), trailer.link.seq);
    if (check->records++)
        check_order(check, reader, &trailer);
    else
        check->first = trailer;
    check->earlier_found |=
        same_hash(&actual, &check->earlier.hash) || same_hash(&trailer.prev, &check->earlier.hash);
    check->last = trailer.link;
}

/* Files that retention has named, and not yet deleted, may still be there. */
static void check_beginning(struct check *check)
{
    uint64_t seq = check->first.link.seq;
    if (seq > check->expired.seq + 1)
        ADD_PROBLEM(check, "%s at the beginning", missing(check->expired.seq + 1, seq - 1));
    else if (seq == check->expired.seq + 1 && !same_hash(&check->first.prev, &check->expired.hash))
        ADD_PROBLEM(check, "record %" PRIu64 " does not begin where the log does", seq);
}

/* Anyone who can write the log can claim retention, so an expired head is not taken on trust. */
static void check_earlier_head(struct check *check)
{
    uint64_t seq = check->earlier.seq;
    if (seq > check->last.seq)
        ADD_PROBLEM(check, "the earlier head is record %" PRIu64 ", past the end: the tail was cut",
                    seq);
    else if (seq && seq <= check->expired.seq)
        ADD_PROBLEM(check,
                    "the earlier head, record %" PRIu64 ", is among those marked as deleted by "
                    "retention; give a later one",
                    seq);
    else
        ADD_PROBLEM(check, "the earlier head is not in the log: it was cut or rewritten");
}

/* The number of the last record that writers know of. */
static uint64_t written_so_far(const char *dir)
{
    struct stat status;
    struct chain_state state;
    const char *path = arena_format("%s/" CHAIN_STATE_FILE, dir);
    AUTO_CLOSE int fd = folder_open_file(AT_FDCWD, path, O_RDONLY, &status);
    return fd >= 0 && chain_read_state(fd, &state) ? state.head.seq : 0;
}

static const char *head_of(const struct check *check)
{
    return arena_format("%" PRIu64 ":%s", check->last.seq, check->last.hash.hex);
}

static void print_for_programs(const struct check *check, const struct log_reader *reader)
{
    struct buffer text = {0};
    struct json_writer writer;
    json_begin(&writer, &text, true);
    json_open_object(&writer, NULL);
    json_put_bool(&writer, "ok", !check->problem_count);
    json_put_number(&writer, "records", check->records);
    json_put_number(&writer, "files", reader->files);
    json_put_number(&writer, "expired", check->expired.seq);
    json_put_bool(&writer, "unfinished_line", reader->fragment);
    json_put_text(&writer, "head", head_of(check));
    json_put_number(&writer, "problem_count", check->problem_count);
    json_put_strings(&writer, "problems", check->problems);
    json_close_object(&writer);
    print_json_from(&writer);
}

static void print_for_people(const struct check *check, const struct log_reader *reader)
{
    EACH(problem, check->problems)
        puts(*problem);
    if (check->problem_count > check->problems.count)
        printf("and %" PRIu64 " more\n", check->problem_count - check->problems.count);
    if (check->problem_count)
        return;
    printf("ok: %" PRIu64 " record%s in %" PRIu64 " file%s\n", check->records,
           check->records == 1 ? "" : "s", reader->files, reader->files == 1 ? "" : "s");
    if (check->expired.seq)
        printf("retention deleted the %" PRIu64 " before them\n", check->expired.seq);
    if (reader->fragment)
        puts("the last line is unfinished; the next writer removes it");
    printf("head: %s\n", head_of(check));
}

int report_verify(const char *dir, const char *earlier_head, bool json)
{
    struct check check = {.last = chain_origin(), .expired = chain_origin()};
    if (earlier_head && parse_head(earlier_head, &check.earlier) < 0)
        return -1;
    check.earlier_found = !earlier_head || same_hash(&check.earlier.hash, &check.last.hash);
    uint64_t written = written_so_far(dir); /* first, since writers may be at work */

    AUTO_READER struct log_reader reader = reader_for(dir);
    struct line line;
    int more;
    while ((more = reader_next(&reader, &line)) > 0)
        check_line(&check, &reader, line);
    if (more < 0)
        return -1;
    if (reader.dir < 0)
        return fail("there is no audit log at %s: nothing has run, or it was removed", dir);

    if (check.records)
        check_beginning(&check);
    if (!check.earlier_found)
        check_earlier_head(&check);
    if (written > check.last.seq)
        ADD_PROBLEM(&check, "%s at the end", missing(check.last.seq + 1, written));
    (json ? print_for_programs : print_for_people)(&check, &reader);
    if (print_finish() < 0)
        return -1;
    if (check.problems.count)
        return fail("the audit log at %s does not verify: %s", dir, check.problems.items[0]);
    return 0;
}
