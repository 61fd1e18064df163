/* Writing the log: the chain through crashes, full disks, clock steps and retention. */
#include "audit_support.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/audit/forward.h"

#define FIRST_DAY "2027-03-01.jsonl"

static void log_on_days(int days)
{
    for (int day = 0; day < days; day++, pass_seconds(86400)) {
        log_record("a", "create", "");
        log_record("a", "delete", "");
    }
}

static void a_record_has_the_documented_shape(void **state)
{
    (void)state;
    log_record("box", "kill", "'signal':9");
    const char *hashed = arena_format(
        "{\"v\":1,\"time\":\"2027-03-01T12:00:00.000000Z\",\"id\":\"box\",\"event\":\"kill\","
        "\"signal\":9,\"seq\":1,\"prev\":\"%064d\"",
        0);
    struct digest hash = digest_of(hashed, strlen(hashed));
    assert_string_equal(text_of_file(in_log(FIRST_DAY)),
                        arena_format("%s,\"hash\":\"%s\"}\n", hashed, hash.hex));
    struct stat status;
    assert_true(stat(settings.dir, &status) == 0 && (status.st_mode & 07777) == 0700);
    assert_true(stat(in_log(FIRST_DAY), &status) == 0 && (status.st_mode & 07777) == 0600);
}

static void the_calendar_agrees_with_libc(void **state)
{
    (void)state;
    for (time_t seconds = 0; seconds < 5000000000; seconds += 86399) {
        char expected[32];
        strftime(expected, sizeof expected, "%FT%T.000007Z", gmtime(&seconds));
        struct timestamp stamp = calendar_timestamp((uint64_t)seconds * 1000000 + 7);
        assert_string_equal(stamp.text, expected);
    }
}

static void concurrent_writers_make_one_chain(void **state)
{
    (void)state;
    pid_t writers[8];
    for (size_t i = 0; i < COUNT_OF(writers); i++) {
        if ((writers[i] = fork()))
            continue;
        /* Each has its own idea of when midnight comes. */
        for (int n = 0; n < 200; n++, pass_seconds(300 + 100 * i))
            if (try_to_log("a", "start", "") < 0)
                _exit(1);
        _exit(0);
    }
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        assert_child_succeeds(writers[i]);
    assert_holds(verified(NULL), "ok: 1600 records in 3 files");
}

static void the_chain_stays_in_the_newest_file_when_the_clock_steps_back(void **state)
{
    (void)state;
    log_on_days(2);
    set_clock("2027-03-01T13:00:00Z");
    log_record("early", "create", "");
    assert_int_equal(unlink(in_log(CHAIN_STATE_FILE)), 0);
    log_record("stateless", "create", "");
    assert_holds(text_of_file(in_log("2027-03-02.jsonl")), "stateless");
    assert_holds(verified(NULL), "ok: 6 records in 2 files");
}

static void an_unfinished_line_costs_no_other_record(void **state)
{
    (void)state;
    for (int next_day = 0; next_day <= 1; next_day++) {
        log_record("a", "create", "");
        write_file(in_log(FIRST_DAY), O_APPEND, "{\"v\":1,\"time\":\"20");
        assert_holds(verified(NULL), "unfinished");
        pass_seconds(86400ULL * next_day);
        log_record("a", "delete", "");
    }
    assert_holds(verified(NULL), "ok: 6 records in 2 files");
    assert_holds(text_of_file(in_log(FIRST_DAY)),
                 "\"repaired\",\"file\":\"" FIRST_DAY "\",\"bytes\":17");
}

static void a_record_written_just_before_a_kill_is_kept(void **state)
{
    (void)state;
    for (int lost_newline = 0; lost_newline <= 1; lost_newline++) {
        struct chain_state stale;
        log_record("a", "create", "");
        AUTO_CLOSE int fd = open(in_log(CHAIN_STATE_FILE), O_RDWR);
        assert_true(chain_read_state(fd, &stale));
        log_record("a", "start", "");
        assert_true(chain_write_state(fd, &stale));
        off_t size = (off_t)strlen(text_of_file(in_log(FIRST_DAY)));
        assert_int_equal(truncate(in_log(FIRST_DAY), size - lost_newline), 0);
        log_record("a", "delete", "");
    }
    assert_holds(verified(NULL), "ok: 6 records");
    assert_lacks(text_of_file(in_log(FIRST_DAY)), "repaired");
}

static void a_write_that_does_not_fit_leaves_nothing(void **state)
{
    (void)state;
    log_record("a", "create", "");
    const char *before = text_of_file(in_log(FIRST_DAY));
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){strlen(before) + 40, usual.rlim_max});
    int result = try_to_log("a", "start", "");
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(result, -1);
    assert_failure_says("size limit");
    assert_string_equal(text_of_file(in_log(FIRST_DAY)), before);
    log_record("a", "delete", "");
    assert_holds(verified(NULL), "ok: 2 records");
}

static void later_records_do_not_cover_up_a_deleted_day(void **state)
{
    (void)state;
    log_on_days(2);
    assert_int_equal(unlink(in_log("2027-03-02.jsonl")), 0);
    assert_holds(problems(NULL), "records 3 to 4 are missing at the end");
    log_on_days(1);
    assert_holds(problems(NULL), "2027-03-03.jsonl line 1: records 3 to 4 are missing");
}

static void retention_leaves_a_log_that_verifies(void **state)
{
    (void)state;
    log_on_days(5);
    assert_holds(verified(NULL), "in 5 files");
    settings.retention_ms = 2ULL * DAY_MS;
    log_on_days(2);
    assert_holds(verified(NULL), "ok: 8 records in 3 files\nretention deleted the 8 before them");
    assert_int_equal(unlink(in_log("2027-03-05.jsonl")), 0);
    assert_holds(problems(NULL), "records 9 to 10 are missing at the beginning");
}

static void retention_may_take_every_earlier_day(void **state)
{
    (void)state;
    settings.retention_ms = DAY_MS;
    log_on_days(1);
    pass_seconds(30 * 86400);
    log_on_days(1);
    assert_holds(verified(NULL), "ok: 3 records in 1 file\n");
}

static void a_long_record_is_shortened(void **state)
{
    (void)state;
    struct audit_record record;
    audit_begin(&record, "a", EVENT_CREATE);
    json_open_array(&record.json, "args");
    for (int i = 0; i < 100; i++)
        json_put_text(&record.json, NULL, memset(arena_alloc(5001, 1), '\1', 5000));
    json_close_array(&record.json);
    json_put_text(&record.json, "session", "after the arguments");
    struct arena_mark mark = arena_mark();
    assert_int_equal(audit_commit(&record, &settings), 0);
    assert_ptr_equal(arena_mark().block, mark.block);
    assert_int_equal(arena_mark().used, mark.used);
    assert_holds(verified(NULL), "ok: 1 record");
    const struct json *logged = parsed(text_of_file(in_log(FIRST_DAY)));
    assert_string_equal(json_get_text(logged, "session"), "after the arguments");
    assert_true(json_get_number(json_get(logged, "shortened"), "bytes") > 3000000);
}

static void a_folder_that_others_can_write_is_refused(void **state)
{
    (void)state;
    log_record("a", "create", "");
    for (mode_t mode = 0702; mode <= 0720; mode += 016) {
        assert_int_equal(chmod(settings.dir, mode), 0);
        assert_int_equal(try_to_log("a", "start", ""), -1);
        assert_failure_says("other users can write");
    }
}

static void only_a_plain_file_is_written(void **state)
{
    (void)state;
    const char *canary = arena_format("%s/canary", top);
    write_file(canary, 0, "");
    assert_int_equal(mkdir(settings.dir, 0700), 0);
    strings names = STRINGS(CHAIN_STATE_FILE, FIRST_DAY);
    EACH(name, names) {
        const char *path = in_log(*name);
        for (int kind = 0; kind < 3; kind++) {
            int made = kind == 0 ? symlink(canary, path) : (kind == 1 ? mkfifo : mkdir)(path, 0700);
            assert_int_equal(made, 0);
            assert_int_equal(try_to_log("a", "create", ""), -1);
            assert_failure_says("move it away");
            assert_int_equal(remove(path), 0);
        }
    }
    assert_string_equal(text_of_file(canary), "");
    log_record("a", "create", "");

    settings.dir = arena_format("%s/log", canary);
    assert_int_equal(try_to_log("a", "create", ""), -1);
    assert_failure_says("correct audit.dir");
}

static void a_stuck_lock_holder_does_not_hang_writers(void **state)
{
    (void)state;
    log_record("a", "create", "");
    AUTO_CLOSE int holder = open(in_log(CHAIN_STATE_FILE), O_RDWR);
    assert_int_equal(lock_guard(holder), 0);
    assert_int_equal(try_to_log("a", "start", ""), -1);
    assert_failure_says("resume or end the stopped");
    close_fd(&holder);
    log_record("a", "start", "");
}

static void each_line_is_one_syslog_message_and_a_deaf_daemon_blocks_nobody(void **state)
{
    (void)state;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/syslog", top);
    AUTO_CLOSE int daemon = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0);
    assert_int_equal(bind(daemon, (struct sockaddr *)&address, sizeof address), 0);
    AUTO_BUFFER struct buffer lines = {0};
    buffer_add_text(&lines, "{\"a\":1}\n{\"b\":2}\n");
    for (int i = 0; i < 8; i++) /* past the usual queue of 10 */
        forward_lines(address.sun_path, &lines);
    strings expected = STRINGS("<86>agentsbx: {\"a\":1}", "<86>agentsbx: {\"b\":2}");
    EACH(message, expected) {
        char received[64] = "";
        assert_true(recv(daemon, received, sizeof received - 1, 0) > 0);
        assert_string_equal(received, *message);
    }
}

static void settings_are_checked_and_read_back(void **state)
{
    (void)state;
    assert_int_equal(
        audit_settings_read(parsed("{'retention':'30d','output_tail':'2K'}"), &settings), 0);
    AUTO_BUFFER struct buffer text = {0};
    struct json_writer writer;
    json_begin(&writer, &text, false);
    audit_settings_write(&writer, NULL, &settings);
    json_end(&writer);
    struct audit_settings again = {0};
    assert_int_equal(audit_settings_read(parsed(text.data), &again), 0);
    assert_string_equal(again.dir, settings.dir);
    assert_int_equal(again.retention_ms, 30ULL * DAY_MS);
    assert_int_equal(again.output_tail, 2048);

    strings bad = STRINGS("{'dir':'logs'}", "{'retention':30}", "{'retention':0}",
                          "{'output_tail':'1G'}", "{'folder':'/x'}");
    EACH(document, bad)
        assert_int_equal(audit_settings_read(parsed(*document), &again), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_record_has_the_documented_shape),
        TEST(the_calendar_agrees_with_libc),
        TEST(concurrent_writers_make_one_chain),
        TEST(the_chain_stays_in_the_newest_file_when_the_clock_steps_back),
        TEST(an_unfinished_line_costs_no_other_record),
        TEST(a_record_written_just_before_a_kill_is_kept),
        TEST(a_write_that_does_not_fit_leaves_nothing),
        TEST(later_records_do_not_cover_up_a_deleted_day),
        TEST(retention_leaves_a_log_that_verifies),
        TEST(retention_may_take_every_earlier_day),
        TEST(a_long_record_is_shortened),
        TEST(a_folder_that_others_can_write_is_refused),
        TEST(only_a_plain_file_is_written),
        TEST(a_stuck_lock_holder_does_not_hang_writers),
        TEST(each_line_is_one_syslog_message_and_a_deaf_daemon_blocks_nobody),
        TEST(settings_are_checked_and_read_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
