/* Reading the log: verify, list, show and stats. */
#include "audit_support.h"

#include "base/columns.h"
#include "base/path.h"
#include "commands/report/tally.h"

#define DAY "2027-03-01.jsonl"
#define EVERYTHING ((struct record_filter){.id = NULL})

static void use_released_sample(void)
{
    settings.dir =
        arena_format("%s/audit-v1", path_parent(realpath(__FILE__, arena_alloc(4096, 1))));
}

static strings log_five_records(void)
{
    for (int i = 1; i <= 5; i++)
        log_record("a", "kill", arena_format("'signal':%d", i));
    return strings_split(text_of_file(in_log(DAY)), "\n");
}

/* `order` has a digit for each line to keep. The writers' own note of the end goes too. */
static void rewrite(strings lines, const char *order)
{
    write_file(in_log(DAY), O_TRUNC, "");
    for (; *order; order++)
        write_file(in_log(DAY), O_APPEND, arena_format("%s\n", lines.items[*order - '1']));
    unlink(in_log(CHAIN_STATE_FILE));
}

static const char *head_now(void)
{
    return json_get_text(parsed(OUTPUT_OF(report_verify(settings.dir, NULL, true))), "head");
}

static const char *listed(struct record_filter filter, bool json)
{
    struct list_options options = {UNLIMITED, .json = json};
    const char *output = OUTPUT_OF(report_list(settings.dir, &filter, &options));
    assert_int_equal(status_of_call, 0);
    return output;
}

/* The numbers of the records that a filter chooses. */
static const char *chosen(struct record_filter filter)
{
    strings numbers = {0};
    strings lines = strings_split(listed(filter, true), "\n");
    EACH(line, lines)
        strings_add(&numbers, json_get(parsed(*line), "seq")->text);
    return strings_join(numbers, " ");
}

static struct timestamp moment(const char *text)
{
    struct timestamp stamp;
    assert_int_equal(parse_moment(text, &stamp), 0);
    return stamp;
}

/* Never regenerate the sample: every later release must read it as it is. */
static void the_first_released_format_still_reads(void **state)
{
    (void)state;
    use_released_sample();
    assert_string_equal(
        verified(NULL),
        "ok: 22 records in 2 files\n"
        "retention deleted the 2 before them\n"
        "head: 24:12f6d030060e06b115e50b698b49ec1459f261467676d00279a05e68bf6357ce\n");
    const char *timeline = OUTPUT_OF(report_timeline(settings.dir, "5f1c", false));
    assert_holds(timeline, "status 137 (oom) after 2.4s");
    assert_holds(timeline, "changed process.user: 0:0 -> 65534:65534 (no root)");
    const struct json *stats = parsed(OUTPUT_OF(report_stats(settings.dir, &EVERYTHING, true)));
    assert_int_equal(json_get_number(stats, "runs"), 2);
    assert_int_equal(json_get_number(stats, "failures"), 1);
}

static void the_manual_has_every_event(void **state)
{
    (void)state;
    const char *manual = text_of_file("docs/audit.md");
    strings rows = strings_split(strstr(manual, "\n| Event |"), "\n");
    const char *listed = "";
    for (const char **row = rows.items; *row && **row == '|'; row++)
        listed = arena_format("%s%.*s", listed, (int)strcspn(*row + 1, "|"), *row + 1);
    for (enum audit_event event = 0; event < EVENT_COUNT; event++)
        assert_holds(listed, arena_format("`%s`", audit_event_names[event]));
}

static void records_of_a_newer_release_open_whole(void **state)
{
    (void)state;
    log_record("a", "create", "'session':'ann'");
    write_file(
        in_log(DAY), O_APPEND,
        "{\"v\":1,\"time\":\"t\",\"id\":\"a\",\"event\":\"moved\",\"seq\":2,\"to\":7}\n"
        "{\"v\":2,\"seq\":3,\"event\":\"exit\",\"id\":\"a\",\"time\":\"t\",\"exit_code\":1}\n");
    assert_string_equal(chosen((struct record_filter){.owner[OWNER_SESSION] = "ann"}), "1 2 3");
    assert_string_equal(chosen((struct record_filter){.events = STRINGS("moved")}), "2");
    assert_string_equal(chosen((struct record_filter){.failed = true}), "3");
    const char *timeline = OUTPUT_OF(report_timeline(settings.dir, "a", false));
    assert_holds(timeline, "moved");
    assert_holds(timeline, "to 7");
}

static void verify_finds_removed_reordered_and_repeated_records(void **state)
{
    (void)state;
    strings lines = log_five_records();
    rewrite(lines, "12345");
    verified(NULL);
    rewrite(lines, "1245");
    assert_string_equal(problems(NULL), DAY " line 3: record 3 is missing before it\n");
    rewrite(lines, "2345");
    assert_holds(problems(NULL), "record 1 is missing at the beginning");
    rewrite(lines, "12435");
    assert_holds(problems(NULL), "line 4: record 3 is out of order");
    rewrite(lines, "123345");
    assert_holds(problems(NULL), "line 4: record 3 is out of order");
}

static void verify_finds_a_change_to_any_byte(void **state)
{
    (void)state;
    log_record("a", "create", "");
    log_record("a", "delete", "");
    char *text = text_of_file(in_log(DAY));
    for (char *byte = text; *byte; byte++) {
        *byte ^= 1;
        write_file(in_log(DAY), 0, text);
        problems(NULL);
        *byte ^= 1;
    }
}

static void an_earlier_head_exposes_a_cut_or_rewritten_tail(void **state)
{
    (void)state;
    strings lines = log_five_records();
    const char *head = head_now();
    log_record("a", "delete", "");
    verified(head);
    verified(strchr(head, ':') + 1);
    rewrite(lines, "123");
    verified(NULL);
    assert_holds(problems(head), "the tail was cut");
    for (int i = 0; i < 3; i++)
        log_record("forged", "delete", "");
    verified(NULL);
    assert_holds(problems(head), "cut or rewritten");
    problems("5:abc");
    assert_failure_says("is not a head");
}

static void a_session_chooses_all_the_records_of_its_runs_and_execs(void **state)
{
    (void)state;
    log_record("a", "create", "'session':'ann'");
    log_record("b", "create", "'session':'bob'");
    pass_seconds(86400);
    log_record("a", "exit", "'exit_code':0,'reason':'exited'");
    log_record("b", "exec", "'exec':1,'session':'ann'");
    log_record("b", "exit", "'exec':1,'exit_code':1,'reason':'exited'");
    log_record("b", "exit", "'exit_code':137,'reason':'oom'");
    log_record("a", "create", "'session':'bob'");
    log_record("a", "delete", "");
    log_record("c", "refused", "'session':'ann','message':'no'");

    struct record_filter ann = {.owner[OWNER_SESSION] = "ann"};
    assert_string_equal(chosen(ann), "1 3 4 5 9");
    ann.since = moment("2027-03-02");
    assert_string_equal(chosen(ann), "3 4 5 9");
    assert_string_equal(chosen((struct record_filter){.until = moment("1h")}), "1 2");
    assert_string_equal(chosen((struct record_filter){.id = "b", .events = STRINGS("exit")}),
                        "5 6");
    assert_string_equal(chosen((struct record_filter){.reasons = STRINGS("oom", "disk")}), "6");
    assert_string_equal(chosen((struct record_filter){.failed = true}), "5 6 9");
}

static void moments_are_read_as_typed(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"90m", "2027-03-01T10:30:00.000000Z"},
        {"99999d", "1970-01-01T00:00:00.000000Z"},
        {"2027-01-02 03:04", "2027-01-02T03:04:00.000000Z"},
        {"2027-01-02T03:04:05.25+02:00", "2027-01-02T01:04:05.250000Z"},
        {"2027-01-02T03:04:05.123456789Z", "2027-01-02T03:04:05.123456Z"},
    };
    struct timestamp stamp;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        stamp = moment(cases[i][0]);
        assert_string_equal(stamp.text, cases[i][1]);
    }
    strings bad = STRINGS("", "1700000000", "2027-02-31", "soon", "2027-01-02T03", "1969-01-01");
    EACH(text, bad)
        assert_int_equal(parse_moment(*text, &stamp), -1);
}

static void ids_may_be_shortened_while_they_are_unambiguous(void **state)
{
    (void)state;
    assert_null(query_resolve_id(settings.dir, "last"));
    log_record("web-2", "create", "");
    log_record("web", "create", "");
    log_record("db", "refused", "");
    log_record("web-2", "exit", "");
    assert_string_equal(query_resolve_id(settings.dir, "web"), "web");
    assert_string_equal(query_resolve_id(settings.dir, "web-"), "web-2");
    assert_string_equal(query_resolve_id(settings.dir, "last"), "db");
    assert_null(query_resolve_id(settings.dir, "we"));
    assert_failure_says("several ids");
    assert_null(query_resolve_id(settings.dir, "x"));
    assert_lacks(OUTPUT_OF(report_timeline(settings.dir, "web", false)), "exit");
}

static void logged_text_cannot_steer_the_terminal(void **state)
{
    (void)state;
    const char *text = "a\\u001b[2J\\u009b\\u202e\\u007f\\r\\nz";
    const char *id = "i\033]0;";
    log_record(id, "create", arena_format("'args':['%s'],'%s':{'%s':1}", text, text, text));
    log_record(id, "denied", arena_format("'syscall':'%s'", text));
    log_record(id, "exit", arena_format("'reason':'%s','output_tail':'\\u0000hidden'", text));
    for (int json = 0; json <= 1; json++) {
        const char *outputs[] = {
            listed((struct record_filter){.id = id}, json),
            OUTPUT_OF(report_stats(settings.dir, &EVERYTHING, json)),
            OUTPUT_OF(report_timeline(settings.dir, "last", json)),
        };
        for (size_t i = 0; i < COUNT_OF(outputs); i++) {
            assert_holds(outputs[i], json ? "[2J\\u009b\\u202e\\u007f" : "a\\x1b[2J\\xc2\\x9b");
            assert_lacks(outputs[i], "\nz");
            for (const char *byte = outputs[i]; *byte; byte++)
                assert_true(*byte == '\n' || (*byte >= ' ' && *byte <= '~'));
        }
        assert_holds(outputs[2], "hidden");
    }
}

static void damaged_lines_hide_no_others(void **state)
{
    (void)state;
    const size_t sizes[] = {0, AUDIT_MAX_LINE - 1, AUDIT_MAX_LINE, 2 * AUDIT_MAX_LINE, 3000000};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        log_record("a", "start", "");
        char *junk = memset(arena_alloc(sizes[i] + 3, 1), '[', sizes[i]);
        write_file(in_log(DAY), O_APPEND, strcat(junk, i ? "}\n" : "\n"));
    }
    write_file(in_log(DAY), O_APPEND,
               "{\"time\":1}\n{\"time\":\"\",\"id\":\"\",\"event\":\"\",}\n");
    log_record("a", "delete", "");
    assert_string_equal(chosen(EVERYTHING), "1 2 3 4 5 6");
    assert_holds(problems(NULL), DAY " line 10: not a record");
}

static void a_reader_picks_up_where_writers_go_on(void **state)
{
    (void)state;
    AUTO_READER struct log_reader reader = reader_for(settings.dir);
    struct line line;
    assert_int_equal(reader_next(&reader, &line), 0);
    strings events = STRINGS("start", "repaired", "exit", "delete");
    EACH(event, events) {
        if (!text_equal(*event, "exit")) {
            assert_int_equal(reader_next(&reader, &line), 0);
            log_record("a", text_equal(*event, "repaired") ? "exit" : *event, "");
        }
        assert_int_equal(reader_next(&reader, &line), 1);
        assert_string_equal(json_get_text(parsed(arena_copy(line.text, line.size)), "event"),
                            *event);
        if (text_equal(*event, "start"))
            write_file(in_log(DAY), O_APPEND, "{\"unfinished");
        else
            pass_seconds(86400);
    }
    assert_int_equal(reader_next(&reader, &line), 0);
}

static void stats_add_up(void **state)
{
    (void)state;
    for (int run = 0; run < 20; run++) {
        log_record("same", "create", "");
        for (int hit = 0; run % 4 == 0 && hit < 2; hit++)
            log_record("same", "rule", "'rule':'shell','action':'flag'");
        log_record("same", "denied",
                   run % 2 ? "'syscall':'bpf','count':3" : "'network':true,'count':1");
        log_record("same", "exit", "'exec':1,'exit_code':1,'reason':'exited'");
        log_record(
            "same", "exit",
            arena_format("'exit_code':%d,'reason':'exited','wall_ms':%d", run < 3, run * 7 % 20));
    }
    const struct json *stats = parsed(OUTPUT_OF(report_stats(settings.dir, &EVERYTHING, true)));
    assert_int_equal(json_get_number(stats, "runs"), 20);
    assert_int_equal(json_get_number(stats, "failures"), 3);
    assert_int_equal(json_get_number(stats, "failed_execs"), 20);
    assert_string_equal(json_get(stats, "flagged_rate")->text, "0.25");
    const struct json *denial = json_get(stats, "top_denials")->first;
    assert_string_equal(json_get_text(denial, "name"), "bpf");
    assert_int_equal(json_get_number(denial, "count"), 30);
    uint64_t wall_ms = 20;
    JSON_EACH(slow, json_get(stats, "slowest"))
        assert_int_equal(json_get_number(slow, "wall_ms"), --wall_ms);
    assert_int_equal(wall_ms, 10);
}

static void a_flood_of_names_does_not_push_out_the_frequent_one(void **state)
{
    (void)state;
    struct name_tally tally = {0};
    tally_add(&tally, "frequent", 2);
    for (int i = 0; i < 3 * TALLY_MAX_NAMES; i++)
        tally_add(&tally, arena_format("%d", i), 1);
    assert_true(tally.names <= TALLY_MAX_NAMES);
    assert_string_equal(tally_top(&tally, 1).items[0].name, "frequent");
    tally_free(&tally);
}

static void tables_align_by_characters(void **state)
{
    (void)state;
    struct columns table = {0};
    columns_add_row(&table, CELLS("A", "B", "C"));
    columns_add_row(&table, CELLS("\xc3\xa9\t", NULL, "c"));
    columns_add_row(&table, CELLS("a", "bb"));
    assert_string_equal(OUTPUT_OF((columns_print(&table), 0)), "A      B   C\n"
                                                               "\xc3\xa9\\x09      c\n"
                                                               "a      bb\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_first_released_format_still_reads),
        TEST(the_manual_has_every_event),
        TEST(records_of_a_newer_release_open_whole),
        TEST(verify_finds_removed_reordered_and_repeated_records),
        TEST(verify_finds_a_change_to_any_byte),
        TEST(an_earlier_head_exposes_a_cut_or_rewritten_tail),
        TEST(a_session_chooses_all_the_records_of_its_runs_and_execs),
        TEST(moments_are_read_as_typed),
        TEST(ids_may_be_shortened_while_they_are_unambiguous),
        TEST(logged_text_cannot_steer_the_terminal),
        TEST(damaged_lines_hide_no_others),
        TEST(a_reader_picks_up_where_writers_go_on),
        TEST(stats_add_up),
        TEST(a_flood_of_names_does_not_push_out_the_frequent_one),
        TEST(tables_align_by_characters),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
