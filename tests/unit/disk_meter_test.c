/* This process plays the sandbox. With root, "place" is a mount of its own and "host" is another.
 */
#include "sweep_support.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/mount.h>

#include "base/channel.h"
#include "base/thread.h"
#include "workers/folders/inode.h"
#include "workers/folders/meter/account.h"
#include "workers/folders/meter/meter.h"

enum {
    MB = 1 << 20,
    LIMIT = 4 * MB,
    PATIENCE_MS = 60000,
};

static int meter;
static bool marked;
static _Atomic uint64_t effort_bytes, effort_names;

static uint64_t always_running(void)
{
    return file_clock_ns();
}

static strings this_process(void)
{
    return STRINGS(arena_format("/proc/%d", getpid()));
}

static struct effort told_effort(void)
{
    return (struct effort){effort_bytes, effort_names};
}

/* A sandbox that may have done anything. */
static struct effort endless_effort(void)
{
    return (struct effort){effort_bytes += 100 * MB, effort_names += 100000};
}

static int set_up(void **state)
{
    enter_folder(state);
    shell("mkdir place host");
    if (marked)
        return mount("host", "place", NULL, MS_BIND, NULL);
    return rmdir("host") < 0 ? -1 : symlink("place", "host");
}

static int tear_down(void **state)
{
    /* The thread closes nothing, but stops measuring. */
    close_fd(&meter);
    if (marked)
        umount2("place", MNT_DETACH);
    return leave_folder(state);
}

/* File times are coarse. */
static void let_files_age(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    while (file_clock_ns() <= nanoseconds(now.tv_sec, now.tv_nsec))
        usleep(1000);
}

static uint64_t next_result(void)
{
    struct meter_reading reading;
    assert_int_equal(poll(&(struct pollfd){meter, POLLIN, 0}, 1, PATIENCE_MS), 1);
    assert_ok(meter_receive(meter, &reading));
    return reading.bytes;
}

static uint64_t measure(void)
{
    assert_ok(channel_say(meter, METER_MEASURE));
    return next_result();
}

struct served {
    struct disk_meter *meter;
    int channel;
};

static void *serve(void *argument)
{
    const struct served *served = argument;
    disk_meter_run(served->meter, served->channel);
    return NULL;
}

static void start_with(const char *before, struct effort (*effort)(void))
{
    effort_bytes = effort_names = 0;
    shell(before);
    let_files_age();
    int root = open(".", O_PATH);
    struct disk_meter_setup setup = {.root = root, .places = STRINGS("/place"), .limit = LIMIT};
    setup.cpu_ns = always_running;
    setup.processes = this_process;
    setup.effort = effort;
    setup.init = -1;
    int ends[2];
    assert_ok(channel_pair(ends));
    struct served *served = NEW(struct served);
    *served = (struct served){disk_meter_prepare(&setup), ends[1]};
    assert_non_null(served->meter);
    assert_ok(thread_start(serve, served));
    meter = ends[0];
    /* The second answer follows the first survey. */
    assert_int_equal(measure() + measure(), 0);
}

static void start(const char *before)
{
    start_with(before, endless_effort);
}

static void assert_stops(const char *script)
{
    start(":");
    shell(script);
    assert_true(next_result() > LIMIT);
    assert_true(measure() > LIMIT);
}

static void counts_one_large_file(void **state)
{
    (void)state;
    assert_stops("head -c 5M /dev/zero >place/f");
}

static void counts_small_files(void **state)
{
    (void)state;
    assert_stops("cd place; touch $(seq 1100)");
}

static void counts_folders(void **state)
{
    (void)state;
    assert_stops("cd place; mkdir $(seq 1100)");
}

static void holes_are_free(void **state)
{
    (void)state;
    start(":");
    shell("truncate -s 30M place/a place/b");
    assert_in_range(measure(), 0, LIMIT);
}

static void counts_reserved_space(void **state)
{
    (void)state;
    assert_stops("touch place/f; fallocate --keep-size -l 5M place/f");
}

static int nameless_file(void)
{
    int fd = open("place/nameless", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(unlink("place/nameless"), 0);
    assert_int_equal(posix_fallocate(fd, 0, 3 * MB), 0);
    return fd;
}

static void counts_deleted_files_that_are_open_or_mapped(void **state)
{
    (void)state;
    start(":");
    AUTO_CLOSE int open_file = nameless_file(), mapped_file = nameless_file();
    void *pages = mmap(NULL, 3 * MB, PROT_READ | PROT_WRITE, MAP_SHARED, mapped_file, 0);
    assert_true(open_file >= 0 && pages != MAP_FAILED);
    /* Without root, a file that is only mapped counts if it was seen while open. */
    if (marked)
        close_fd(&mapped_file);
    assert_true(next_result() > LIMIT);
    munmap(pages, 3 * MB);
}

static void deleting_frees(void **state)
{
    (void)state;
    start(":");
    for (int i = 0; i < 5; i++) {
        shell(arena_format("head -c 3M /dev/zero >place/%d", i));
        assert_in_range(measure(), 0, LIMIT);
        shell(arena_format("rm place/%d", i));
    }
    assert_in_range(measure(), 0, LIMIT);
}

static void counts_the_growth_of_an_old_file_but_not_its_size(void **state)
{
    (void)state;
    start("head -c 20M /dev/zero >host/old");
    shell("head -c 3M /dev/zero >>place/old; ln place/old place/again");
    assert_in_range(measure(), 0, LIMIT);
    shell("head -c 2M /dev/zero >>place/old");
    assert_in_range(next_result(), LIMIT + 1, 6 * MB);
}

static void charges_no_more_than_the_sandbox_wrote(void **state)
{
    (void)state;
    start_with(":", told_effort);
    effort_bytes = 5;
    shell("head -c 20M /dev/zero >host/big; echo more >>place/big; cd host; mkdir $(seq 1100)");
    assert_in_range(measure(), 0, ACCOUNT_BLOCK + 5);
}

static void a_busy_sandbox_is_not_charged_for_files_that_it_only_read(void **state)
{
    (void)state;
    start(":");
    shell("head -c 20M /dev/zero >host/big; cat place/big >/dev/null");
    assert_true(marked ? measure() == 0 : next_result() > LIMIT);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(counts_one_large_file),
        TEST(counts_small_files),
        TEST(counts_folders),
        TEST(holes_are_free),
        TEST(counts_reserved_space),
        TEST(counts_deleted_files_that_are_open_or_mapped),
        TEST(deleting_frees),
        TEST(counts_the_growth_of_an_old_file_but_not_its_size),
        TEST(charges_no_more_than_the_sandbox_wrote),
        TEST(a_busy_sandbox_is_not_charged_for_files_that_it_only_read),
    };
    int failures = 0;
    marked = geteuid() == 0 && unshare(CLONE_NEWNS) == 0 &&
             mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0;
    if (marked)
        failures = cmocka_run_group_tests(tests, NULL, NULL);
    marked = false;
    drop_root();
    return failures + cmocka_run_group_tests(tests, NULL, NULL);
}
