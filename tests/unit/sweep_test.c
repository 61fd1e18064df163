/* A shell plays the sandbox, in the folder "w". Telling it from the host is tested end to end. */
#include "sweep_support.h"

#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/units.h"
#include "workers/folders/inode.h"
#include "workers/folders/sweep/sweep_note.h"
#include "workers/folders/sweep/sweeper_confine.h"

static struct audit_settings audit;
static const char *notice;
static int state_dir, channel, enclosure;

static int set_up(void **state)
{
    enter_folder(state);
    shell("mkdir w state image image/opt; echo private >secret; cp /bin/sh image/opt/only-here");
    audit = (struct audit_settings){arena_format("%s/log", top), .retention_ms = UNLIMITED};
    state_dir = open("state", O_RDONLY | O_CLOEXEC);
    channel = enclosure = -1;
    return 0;
}

static void finish(void)
{
    close_fd(&channel);
    assert_ok(sweeper_finish(state_dir, "box", &audit, &notice));
    close_fd(&enclosure);
    wait(NULL);
}

static int tear_down(void **state)
{
    finish();
    close(state_dir);
    return leave_folder(state);
}

static void start_without_waiting(const char *folder)
{
    struct sweeper_setup setup = {
        .id = "box",
        .protect = STRINGS(".git/hooks", ".git/config"),
        .rootfs = arena_format("%s/image", top),
        .audit = &audit,
        .state_dir = state_dir,
    };
    struct stat judged = {0};
    stat(folder, &judged);
    *LIST_ADD(&setup.folders) = (struct shared_folder){
        arena_format("%s/%s", top, folder), "/w", judged.st_dev, judged.st_ino, {0}};
    channel = sweeper_start(&setup, &enclosure);
    assert_ok(channel);
}

/* `before` is what the host did earlier. */
static void start(const char *before)
{
    shell(arena_format("cd w; %s", before));
    struct stat image;
    assert_int_equal(stat("image/opt/only-here", &image), 0);
    while (file_clock_ns() <= changed_ns(&image))
        usleep(1000);
    start_without_waiting("w");
    assert_ok(sweeper_await(channel));
}

static void sandbox(const char *script)
{
    shell_in(enclosure, arena_format("cd w; %s", script));
}

static void sweep(void)
{
    AUTO_CLOSE int request = sweeper_request(state_dir);
    assert_ok(request);
    assert_ok(sweeper_result(request, &notice));
    assert_ok(sweeper_log(state_dir, "box", &audit));
}

static const char *output_of(const char *script)
{
    AUTO_BUFFER struct buffer text = {0};
    shell(arena_format("{ %s; } >output", script));
    assert_ok(read_file(AT_FDCWD, "output", 1 << 20, &text));
    return arena_copy(text.data, text.size);
}

/* The links, FIFOs and sockets in the folder. */
#define assert_left(paths)                                                               \
    assert_string_equal(                                                                 \
        output_of("find w -type l,p,s -printf '%P\\n' | LC_ALL=C sort | paste -sd ' '"), \
        paths "\n")
#define assert_logged(text) assert_non_null(strstr(output_of("cat log/*.jsonl"), text))

static void run(const char *before, const char *script)
{
    start(before);
    sandbox(script);
    sweep();
}

static void replaces_and_records_traps(void **state)
{
    (void)state;
    run(":", "mkdir out; ln -s ../../secret out/up; ln -s $PWD/../secret whole; ln -s .. parent;"
             "ln -s ../absent dangling; mkfifo out/pipe; echo kept >out/file");
    assert_left("");
    assert_string_equal(output_of("cat w/out/file secret"), "kept\nprivate\n");
    assert_logged("\"path\":\"out/up\",\"kind\":\"link\",\"target\":\"../../secret\"");
    assert_logged("\"path\":\"out/pipe\",\"kind\":\"fifo\"");
    assert_string_equal(output_of("tail -n 1 w/out/up"), "../../secret\n");
    assert_non_null(strstr(notice, " and 2 more; to undo that, run agentsbx restore PATH"));
    sweep();
    assert_string_equal(notice, "");
}

static void makes_absolute_inner_links_relative(void **state)
{
    (void)state;
    run(":", "mkdir -p a/b ab; ln -s /w/a/f a/b/up; ln -s /w/ab/f a/over; ln -s /w a/top;"
             "ln -s a/over chain; ln -s /w/../secret out; ln -s /work other; ln -s /dev/null null");
    assert_left("a/b/up a/over a/top chain null");
    assert_string_equal(output_of("cd w; readlink a/b/up a/over a/top"), "../f\n../ab/f\n../.\n");
}

static void a_replaced_folder_fails_the_start(void **state)
{
    (void)state;
    struct swept_folder folder = {.source = top, .top = {.st_dev = 1, .st_ino = 1}};
    assert_int_equal(sweep_open_folder(&folder), FOLDER_GONE);
    assert_non_null(strstr(error_text(), "was replaced"));
}

static void keeps_inner_links(void **state)
{
    (void)state;
    run(":", "mkdir -p a/b; touch a/f; ln -s a/f file; ln -s ../.. a/b/top; ln -s $PWD/a whole;"
             "ln -s ../w/a/f round; ln -s later dangling; ln -s a/b deep; ln -s deep/../f back");
    assert_left("a/b/top back dangling deep file round whole");
}

static void keeps_links_to_public_executables(void **state)
{
    (void)state;
    run("cp /bin/sh ../hidden; chmod 700 ..",
        "ln -s /bin/sh host; ln -s /opt/only-here image; ln -s image chain; ln -s ../hidden hidden;"
        "ln -s /opt/nowhere nowhere; ln -s /etc/passwd text; ln -s /bin folder;"
        "cp /bin/sh ../image/opt/planted; ln -s /opt/planted planted");
    assert_left("chain host image");
}

static void replaces_links_that_depend_on_the_reader(void **state)
{
    (void)state;
    run(":", "ln -s /proc/self/exe exe; ln -s /proc/self/root$PWD root; ln -s /dev/stdin in");
    assert_left("");
}

static void follows_links_as_the_host_does(void **state)
{
    (void)state;
    run(":", "mkdir a; ln -s .. a/top; ln -s a/top/../secret looks-inner; ln -s loop loop;"
             "ln -s absent/../../secret one-day");
    assert_left("a/top");
}

static void replaces_a_link_that_a_plain_folder_would_turn_outward(void **state)
{
    (void)state;
    run(":", "mkdir -p a/b; ln -s a/b deep; ln -s deep/../../secret waiting");
    assert_left("deep");
}

static void leaves_what_was_there(void **state)
{
    (void)state;
    run("mkdir d; ln -s ../secret old; mkfifo d/pipe", "ln -s ../secret new; mv d e; mv e d");
    assert_left("d/pipe old");
}

static void keeps_old_links_that_move_and_lead_where_they_did(void **state)
{
    (void)state;
    run("mkdir -p d/e x/y; ln -s $PWD/../secret d/e/whole; ln -s ../../secret d/up; ln -s up d/via;"
        "ln -s ../up d/e/back; mkfifo d/pipe; ln -s ../../../absent x/y/far; ln -s ../secret old",
        "mv d out; mv x/y y; mv old renamed");
    assert_left("out/e/back out/e/whole out/pipe out/up out/via renamed y/far");
    assert_string_equal(notice, "");
}

static void replaces_new_names_for_old_traps(void **state)
{
    (void)state;
    run("ln -s ../secret old; mkfifo pipe other",
        "ln -P old hard; ln pipe hard-pipe; ln -s old via; ln -s pipe to; mv other result");
    assert_left("old pipe");
}

static void replaces_a_link_that_a_move_turned_outward(void **state)
{
    (void)state;
    run("mkdir -p a/b; ln -s ../../secret a/b/link", "mv a/b b");
    assert_left("");
}

static void replaces_a_new_link_that_turns_an_old_one_outward(void **state)
{
    (void)state;
    run("mkdir a b; ln -s a/../secret old", "rmdir a; ln -s . a; ln -s b innocent");
    assert_left("innocent old");
}

static void finds_traps_at_any_depth_and_in_closed_folders(void **state)
{
    (void)state;
    start("mkdir closed fixed");
    close(make_deep("w", 2100, NULL));
    sandbox("find d -empty -execdir mkfifo pipe ';'; mkfifo closed/p fixed/p; chmod 0 closed;"
            "chmod 555 fixed");
    sweep();
    assert_left("");
}

static void records_a_new_protected_path_once(void **state)
{
    (void)state;
    run("mkdir .git; touch .git/config", "mkdir .git/hooks");
    finish();
    assert_string_equal(output_of("grep -o '\"path\":\"[^\"]*\"' log/*.jsonl"),
                        "\"path\":\".git/hooks\"\n");
}

static void counts_a_flood_past_the_records_it_writes(void **state)
{
    (void)state;
    run(":", "mkfifo $(seq 1200)");
    assert_left("");
    assert_logged("\"dropped\":200");
}

/* A "." is a step that takes no time. */
static void long_links_share_a_budget(void **state)
{
    (void)state;
    const char *make_long = "ln -s $(printf './%.0s' $(seq 255))file";
    run(arena_format("%s old", make_long), arena_format("%s long; ln -s file short", make_long));
    assert_left("long old short");
    sandbox("perl -e 'link q(long), qq(long$_) or die for 1..5000;"
            "link q(short), qq(short$_) or die for 1..500'");
    sweep();
    /* The spare steps and the shares of 5,502 links pay for 4,166 to 4,250 of them. */
    assert_in_range(strtol(output_of("find w -type l | grep -c long"), NULL, 10), 4166, 4250);
    assert_string_equal(output_of("ls w | grep -c -e short -e old"), "502\n");
}

static void sweeps_when_abandoned_and_leaves_no_state(void **state)
{
    (void)state;
    start("ln -s .. old");
    sandbox("mkfifo pipe");
    finish();
    assert_left("old");
    assert_string_equal(output_of("ls state"), "");
}

static void finish_does_the_work_of_a_killed_sweeper(void **state)
{
    (void)state;
    start("ln -s .. old");
    sandbox("mkfifo pipe");
    AUTO_CLOSE int request = sweeper_request(state_dir);
    assert_ok(sweeper_result(request, &notice));
    struct ucred sweeper;
    socklen_t size = sizeof sweeper;
    assert_int_equal(getsockopt(request, SOL_SOCKET, SO_PEERCRED, &sweeper, &size), 0);
    sandbox("ln -s .. new; mkdir -p .git/hooks");
    assert_int_equal(kill(sweeper.pid, SIGKILL), 0);
    finish();
    assert_left("old");
    assert_logged("\"path\":\"pipe\""); /* which no one had logged */
    assert_logged("\"path\":\"new\"");
    assert_logged("\"path\":\".git/hooks\"");
}

enum ability {
    WRITES_INSIDE = 1,
    WRITES_OUTSIDE = 2,
    SIGNALS = 4,
    UNCONFINED = 8,
};

/* Without the mount namespace, so that Landlock and the filter are tested alone. */
static int abilities_of_child(bool confined)
{
    struct sweep sweep = {0};
    struct filter filter;
    int status, share = open("w", O_RDONLY | O_CLOEXEC);
    LIST_ADD(&sweep.folders)->fd = share;
    pid_t child = fork();
    if (child == 0) {
        if (confined && (sweeper_leave_parent(&share, 1, &filter) < 0 ||
                         sweeper_drop_privileges(&sweep, &filter) < 0))
            _exit(UNCONFINED);
        _exit((openat(share, "new", O_WRONLY | O_CREAT, 0600) < 0 ? 0 : WRITES_INSIDE) |
              (openat(share, "../secret", O_WRONLY) < 0 ? 0 : WRITES_OUTSIDE) |
              (kill(getpid(), 0) < 0 ? 0 : SIGNALS));
    }
    close(share);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void a_confined_sweeper_writes_only_in_its_folders(void **state)
{
    (void)state;
    bool has_landlock = syscall(SYS_landlock_create_ruleset, NULL, 0, 1) > 0;
    assert_int_equal(abilities_of_child(false), WRITES_INSIDE | WRITES_OUTSIDE | SIGNALS);
    assert_int_equal(abilities_of_child(true), WRITES_INSIDE | (has_landlock ? 0 : WRITES_OUTSIDE));
}

static int log_after_adding(const struct sweep_report *report, uint64_t number)
{
    AUTO_CLOSE int reports = openat(state_dir, SWEEP_REPORTS, O_WRONLY | O_CLOEXEC);
    assert_int_equal(pwrite(reports, report, sizeof *report, report_offset(number)),
                     sizeof *report);
    return sweeper_log(state_dir, "box", &audit);
}

static void only_sound_reports_are_logged_and_each_once(void **state)
{
    (void)state;
    const struct sweep_report sound = {.action = SWEPT_REMOVED, .kind = SWEPT_FIFO, .path = "p"};
    struct sweep_report bad[] = {sound, sound, sound, sound, sound, sound};
    bad[0].action = 0;
    bad[1].action = SWEPT_ACTIONS;
    bad[2].kind = SWEPT_KINDS;
    bad[3].folder = 1;
    memset(bad[4].path, 'x', sizeof sound.path);
    memset(bad[5].detail, 'x', sizeof sound.detail);
    start(":");
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(log_after_adding(&bad[i], 0), -1);
        assert_string_equal(error_text(), "the sweeper sent a malformed report");
    }
    assert_ok(log_after_adding(&sound, 0));
    finish();
    assert_logged("\"path\":\"p\",\"kind\":\"fifo\",\"action\":\"removed\"");
    assert_string_equal(output_of("cat log/*.jsonl | wc -l"), "1\n");
}

/* The files keep the survey busy until the channel is closed. */
static void a_creator_that_dies_during_the_survey_leaves_no_sweep_owed(void **state)
{
    (void)state;
    shell("cd w; touch $(seq 5000)");
    start_without_waiting("w");
    close_fd(&channel);
    assert_ok(wait(NULL));
    shell("mkfifo w/hosts");
    finish();
    assert_left("hosts");
}

static void a_missing_folder_fails_the_start(void **state)
{
    (void)state;
    start_without_waiting("absent");
    assert_int_equal(sweeper_await(channel), -1);
    assert_non_null(strstr(error_text(), "/absent: no such file"));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(replaces_and_records_traps),
        TEST(keeps_inner_links),
        TEST(keeps_links_to_public_executables),
        TEST(replaces_links_that_depend_on_the_reader),
        TEST(follows_links_as_the_host_does),
        TEST(replaces_a_link_that_a_plain_folder_would_turn_outward),
        TEST(leaves_what_was_there),
        TEST(keeps_old_links_that_move_and_lead_where_they_did),
        TEST(replaces_new_names_for_old_traps),
        TEST(replaces_a_link_that_a_move_turned_outward),
        TEST(replaces_a_new_link_that_turns_an_old_one_outward),
        TEST(makes_absolute_inner_links_relative),
        TEST(finds_traps_at_any_depth_and_in_closed_folders),
        TEST(a_replaced_folder_fails_the_start),
        TEST(records_a_new_protected_path_once),
        TEST(counts_a_flood_past_the_records_it_writes),
        TEST(long_links_share_a_budget),
        TEST(sweeps_when_abandoned_and_leaves_no_state),
        TEST(finish_does_the_work_of_a_killed_sweeper),
        TEST(only_sound_reports_are_logged_and_each_once),
        TEST(a_confined_sweeper_writes_only_in_its_folders),
        TEST(a_creator_that_dies_during_the_survey_leaves_no_sweep_owed),
        TEST(a_missing_folder_fails_the_start),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return failures + (drop_root() ? cmocka_run_group_tests(tests, NULL, NULL) : 0);
}
