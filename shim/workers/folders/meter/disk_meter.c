/*
 * Three sources, from cheap to dear. Marks on the sandbox's own mounts report the files that it
 * writes. The filesystems' free space hints at what no mark reports: folders, links and mapped
 * pages. When those two say that the limit may be passed, and now and then anyway, a census
 * decides. account.h says how the sandbox's growth is told from others'.
 */
#include "workers/folders/meter/disk_meter.h"

#include <poll.h>
#include <stddef.h>
#include <sys/fanotify.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/amounts.h"
#include "base/channel.h"
#include "base/clock.h"
#include "base/fd.h"
#include "lib/kernel/fanotify.h"
#include "lib/kernel/mounts.h"
#include "workers/folders/inode.h"
#include "workers/folders/meter/alarm.h"
#include "workers/folders/meter/census.h"
#include "workers/folders/meter/meter.h"

#define OWN_FDS "/proc/self/fd"

enum {
    SHORTEST_LOOK_MS = 4, /* looks come sooner as the limit nears */
    LONGEST_BATCH_MS = 50,
    LONGEST_BUSY_LOOK_MS = 250,
    IDLE_LOOK_MS = 1000,
    MOST_LOOKS_BEFORE_SLEEP = 64,
    ROUTINE_CENSUS_MS = 500,
    ROUTINE_REST = 50, /* times its own length between routine censuses */
    URGENT_REST = 20,  /* the same for urgent ones, once they have used up their allowance */
    RECOUNT_REST = 10,
    URGENT_ALLOWANCE_MS = 500,
    BURST_MS = 2, /* a routine census works this long and then rests */
    BURST_REST_MS = 30,
    EVENTS_PER_READ = 16,  /* each comes with a descriptor */
    MAX_READS = 2048,      /* twice the kernel's queue */
    SMALL_FILES = 1 << 16, /* it takes this many of others' small files to make up the limit */
};

struct disk_meter {
    struct census census; /* first, so that its `pause` can find the meter */
    int channel, alarm;
    uint64_t idle_looks, looks_before_sleep;
    bool lost_events;
    bool urgent;     /* the census under way must not rest */
    bool asked;      /* a measurement is awaited */
    bool resurvey;   /* others may have added files, and a process is about to start */
    uint64_t passed; /* the bytes that passed the limit, or 0 */
    uint64_t growth_at_census;
    uint64_t cpu_ns, cpu_at_census;
    uint64_t batch_until_ms, recount_after_ms, burst_began_ms, rested_ms, census_took_ms,
        census_ended_ms;
    uint64_t booked_until_ms; /* when the rests for all censuses so far would be over */
};

/* Growth is that of the fullest filesystem. Freeing takes nothing off. */
static void sample_filesystems(struct disk_meter *meter)
{
    uint64_t most = 0;
    EACH(filesystem, meter->census.filesystems) {
        struct statfs space;
        if (fstatfs(filesystem->fd, &space) < 0)
            continue;
        uint64_t used = (space.f_blocks - space.f_bfree) * (uint64_t)space.f_frsize +
                        (space.f_files - space.f_ffree) * ACCOUNT_BLOCK;
        if (!filesystem->used_at_first)
            filesystem->used_at_first = filesystem->used = used;
        if (excess(used, filesystem->used) > most)
            most = used - filesystem->used;
        filesystem->used = used;
    }
    meter->census.account.growth += most;
}

static void raise_to(uint64_t *value, uint64_t least)
{
    *value += excess(least, *value);
}

static void grant_credit(struct account *account)
{
    struct disk_meter *meter =
        (struct disk_meter *)((char *)account - offsetof(struct disk_meter, census.account));
    struct witness *witness = &meter->census.witness;
    uint64_t *granted = account->granted;
    struct arena_mark mark = arena_mark();
    struct effort effort = meter->census.setup.effort();
    arena_release(mark);
    witness_update(witness);
    uint64_t estimated = excess(effort.names * ACCOUNT_BLOCK, granted[CREDIT_NAMES_ESTIMATED]);
    raise_to(&granted[CREDIT_DATA], effort.bytes);
    granted[CREDIT_NAMES_ESTIMATED] += estimated;
    granted[CREDIT_NAMES_COUNTED] += witness->names * ACCOUNT_BLOCK + witness->missed * estimated;
    *witness = (struct witness){.group = witness->group, .pid_namespace = witness->pid_namespace};
}

static void take_event(struct disk_meter *meter, const struct fanotify_event_metadata *event)
{
    AUTO_CLOSE int fd = event->fd;
    struct statx file;
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, ACCOUNT_STATX_MASK, &file) < 0) {
        meter->lost_events = true;
        return;
    }
    if (!(event->mask & (FAN_MODIFY | FAN_CLOSE_WRITE)) || !S_ISREG(file.stx_mode))
        return;
    if (!meter->census.account.surveyed)
        sample_filesystems(meter);
    uint64_t bytes = account_note(&meter->census.account, &file,
                                  ACCOUNT_WRITTEN | census_evidence(&meter->census, &file));
    if (bytes > meter->census.setup.limit)
        meter->passed = bytes;
    if (bytes > meter->census.setup.limit / LARGE_FILES_MAX && file.stx_nlink)
        large_files_add(&meter->census.large, meter->census.own_fds, number_of(fd).text);
}

static void take_events(struct disk_meter *meter)
{
    struct fanotify_event_metadata events[EVENTS_PER_READ];
    for (int reads = 0; meter->census.group >= 0 && reads < MAX_READS; reads++) {
        ssize_t size = read(meter->census.group, events, sizeof events);
        if (size < 0 && errno == EAGAIN)
            return;
        meter->lost_events |= size < 0;
        for (ssize_t i = 0; i < size / (ssize_t)sizeof *events; i++)
            take_event(meter, &events[i]);
        if (size >= 0 && size < (ssize_t)sizeof events)
            return;
    }
}

static uint64_t at_most_added(const struct disk_meter *meter)
{
    const struct account *account = &meter->census.account;
    return account->total + account->growth - meter->growth_at_census;
}

static bool may_be_over(const struct disk_meter *meter)
{
    return meter->lost_events || at_most_added(meter) > meter->census.setup.limit;
}

static uint64_t safe_wait_ms(const struct disk_meter *meter, uint64_t longest)
{
    uint64_t room = excess(meter->census.setup.limit, at_most_added(meter));
    return clamp(room / FAST_WRITER_BYTES_PER_MS, SHORTEST_LOOK_MS, longest);
}

static void answer(struct disk_meter *meter, uint64_t bytes)
{
    meter->asked = false;
    struct meter_reading reading = {.bytes = bytes};
    if (channel_send(meter->channel, METER_READING, &reading, sizeof reading, NULL, 0) < 0)
        shutdown(meter->channel, SHUT_RDWR); /* or whoever asked would wait for ever */
}

/* An estimate must not read as a verdict. */
static void answer_within_limit(struct disk_meter *meter)
{
    answer(meter, clamp(meter->census.account.total, 0, meter->census.setup.limit));
}

static void take_message(struct disk_meter *meter)
{
    struct message message;
    if (channel_receive(meter->channel, &message) < 0)
        meter->passed = UINT64_MAX; /* no one is listening, so stop */
    else if (message.type == METER_MEASURE)
        meter->asked = true;
    else
        meter->resurvey = true;
}

static void recount_large_files(struct disk_meter *meter)
{
    struct census *census = &meter->census;
    uint64_t began = clock_monotonic_ms();
    if (at_most_added(meter) <= census->setup.limit || began < meter->recount_after_ms)
        return;
    meter->recount_after_ms = UINT64_MAX; /* the scan pauses, which leads here */
    census_scan_processes(census);
    uint64_t bytes = large_files_recount(&census->large, census->setup.root, &census->account);
    if (bytes > census->setup.limit)
        meter->passed = bytes;
    uint64_t ended = clock_monotonic_ms();
    meter->recount_after_ms = ended + RECOUNT_REST * (ended - began);
}

/* Waits that long at most, and brings the cheap sources up to date. */
static void look(struct disk_meter *meter, uint64_t wait_ms)
{
    uint64_t batch_ms = excess(meter->batch_until_ms, clock_monotonic_ms());
    struct pollfd sources[] = {{meter->channel, POLLIN, 0},
                               {batch_ms ? -1 : meter->census.group, POLLIN, 0}};
    if (poll(sources, COUNT_OF(sources),
             (int)(batch_ms && batch_ms < wait_ms ? batch_ms : wait_ms)) > 0 &&
        sources[0].revents)
        take_message(meter);
    witness_update(&meter->census.witness); /* before its queue fills */
    take_events(meter);
    sample_filesystems(meter);
    recount_large_files(meter);
    if (sources[1].revents)
        meter->batch_until_ms = clock_monotonic_ms() + safe_wait_ms(meter, LONGEST_BATCH_MS);
}

static void pause_census(struct census *census)
{
    struct disk_meter *meter = (struct disk_meter *)census;
    uint64_t now = clock_monotonic_ms();
    if (now - meter->burst_began_ms < BURST_MS)
        return;
    for (uint64_t until = now + BURST_REST_MS, wait_ms = 0;;) {
        look(meter, wait_ms);
        if (meter->passed || may_be_over(meter) || meter->urgent)
            break;
        if (meter->asked)
            answer_within_limit(meter);
        if (!(wait_ms = excess(until, clock_monotonic_ms())))
            break;
    }
    if (meter->passed)
        census->account.certain = meter->passed; /* which ends the census */
    meter->burst_began_ms = clock_monotonic_ms();
    meter->rested_ms += meter->burst_began_ms - now;
}

/* With a hiding place about, files that seem gone count if their space never came back. */
static uint64_t hidden_past_limit(const struct census *census)
{
    const struct account *account = &census->account;
    uint64_t limit = census->setup.limit;
    uint64_t at_most =
        account->blind ? account->granted[CREDIT_DATA] : account->total + account->freed;
    if (!census->saw_hiding_place || at_most <= limit)
        return 0;
    EACH(filesystem, census->filesystems)
        if (excess(filesystem->used, filesystem->used_at_first) > limit)
            return filesystem->used - filesystem->used_at_first;
    return 0;
}

static int take_census(struct disk_meter *meter)
{
    struct census *census = &meter->census;
    struct account *account = &census->account;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    sample_filesystems(meter);
    uint64_t began = meter->burst_began_ms = clock_monotonic_ms();
    bool was_asked = meter->asked;
    meter->urgent = may_be_over(meter);
    meter->rested_ms = 0;
    meter->growth_at_census = account->growth;
    meter->cpu_at_census = meter->cpu_ns;
    account->blind = meter->census.group < 0 || meter->lost_events;
    meter->lost_events = meter->resurvey = false;

    account_begin_census(account, nanoseconds(now.tv_sec, now.tv_nsec));
    if (census_take(census) < 0)
        return -1;
    take_events(meter);
    if (account->certain > census->setup.limit)
        meter->passed = account->certain;
    if (meter->passed)
        return 0;
    account_end_census(account);
    meter->passed = hidden_past_limit(census);
    if (meter->passed)
        return 0;
    account->blind = meter->census.group < 0;
    meter->census_ended_ms = clock_monotonic_ms();
    meter->census_took_ms = meter->census_ended_ms - began - meter->rested_ms;
    raise_to(&meter->booked_until_ms, began);
    meter->booked_until_ms += URGENT_REST * (meter->census_took_ms + 1);
    if (was_asked && meter->asked)
        answer_within_limit(meter);
    return 0;
}

/* UINT64_MAX when none is needed. */
static uint64_t census_due_in_ms(const struct disk_meter *meter)
{
    const struct account *account = &meter->census.account;
    uint64_t rest = meter->census_took_ms;
    if (meter->resurvey || meter->asked)
        return 0;
    if (meter->cpu_ns == meter->cpu_at_census && !meter->lost_events &&
        account->total + account->doubted <= meter->census.setup.limit)
        return UINT64_MAX;
    if (!may_be_over(meter))
        rest = clamp(rest * ROUTINE_REST, ROUTINE_CENSUS_MS, UINT64_MAX);
    /* A sandbox that stays near its limit must not keep a core busy outside its cgroup. */
    uint64_t due_ms = excess(meter->booked_until_ms,
                             URGENT_REST * (URGENT_ALLOWANCE_MS + 2 * meter->census_took_ms));
    raise_to(&due_ms, meter->census_ended_ms + rest + 1);
    return excess(due_ms, clock_monotonic_ms());
}

/* Others may free space meanwhile and so hide the growth. A short census is worth that doubt. */
static bool answer_needs_census(const struct disk_meter *meter)
{
    return may_be_over(meter) ||
           at_most_added(meter) + meter->census.account.doubted > meter->census.setup.limit ||
           (meter->census_took_ms <= BURST_MS &&
            (meter->census.group < 0 || meter->census.account.total > 0));
}

/* Where the alarm cannot be set, or others keep ringing it, it is tried ever less often. */
static void sleep_until_change(struct disk_meter *meter)
{
    uint64_t began = clock_monotonic_ms();
    /* What the sandbox did before the alarm was set shows in its CPU time. */
    if (alarm_set(&meter->alarm, &meter->census) && census_report_opens(&meter->census, true) &&
        meter->census.setup.cpu_ns() == meter->cpu_ns) {
        struct pollfd sources[] = {{meter->channel, POLLIN, 0},
                                   {meter->census.group, POLLIN, 0},
                                   {meter->alarm, POLLIN, 0}};
        poll(sources, COUNT_OF(sources), -1);
    }
    alarm_clear(meter->alarm);
    census_report_opens(&meter->census, false);
    bool paid_off = clock_monotonic_ms() - began >= IDLE_LOOK_MS;
    meter->looks_before_sleep =
        paid_off ? 0 : clamp(2 * meter->looks_before_sleep, 1, MOST_LOOKS_BEFORE_SLEEP);
    meter->idle_looks = 0;
}

static int measure_until_passed(struct disk_meter *meter)
{
    for (uint64_t wait_ms = SHORTEST_LOOK_MS; !meter->passed;) {
        if (meter->asked && !answer_needs_census(meter))
            answer_within_limit(meter);
        uint64_t due_ms = census_due_in_ms(meter);
        if (due_ms == 0 && take_census(meter) < 0)
            return fail_within("measure disk use");
        if (due_ms == 0)
            continue;
        bool idle = due_ms == UINT64_MAX && wait_ms > LONGEST_BUSY_LOOK_MS &&
                    meter->census.group >= 0 && !meter->census.saw_open_holes;
        if (idle && meter->idle_looks++ >= meter->looks_before_sleep) {
            sleep_until_change(meter);
            due_ms = 0;
        }
        look(meter, due_ms < wait_ms ? due_ms : wait_ms);
        if (meter->asked)
            continue;

        uint64_t cpu_ns = meter->census.setup.cpu_ns();
        wait_ms = cpu_ns != meter->cpu_ns ? safe_wait_ms(meter, LONGEST_BUSY_LOOK_MS)
                                          : clamp(2 * wait_ms, 0, IDLE_LOOK_MS);
        meter->cpu_ns = cpu_ns;
    }
    return 0;
}

void disk_meter_run(struct disk_meter *meter, int channel)
{
    meter->channel = channel;
    take_events(meter);
    int result = measure_until_passed(meter);
    /* The outcome stands: say it now, and again whenever asked. */
    for (;;) {
        if (result < 0)
            channel_send_failure(meter->channel);
        else
            answer(meter, meter->passed);
        struct message message;
        do
            if (channel_receive(meter->channel, &message) < 0)
                return;
        while (message.type != METER_MEASURE);
    }
}

static int add_place(struct census *census, const char *path, const struct stat *layer)
{
    struct statx top;
    struct metered_place *place =
        census_add_place(census, open_in_root(census->setup.root, path, O_PATH), &top);
    if (!place)
        return fail_errno("measure disk use in %s", path);
    place->on_layer = layer && S_ISDIR(top.stx_mode) &&
                      makedev(top.stx_dev_major, top.stx_dev_minor) == layer->st_dev;
    /* No one else writes to the layer while the sandbox runs, but for a rare `docker cp`. */
    place->witnessed = !place->on_layer && witness_watch(&census->witness, place->fd);
    return 0;
}

/* A descriptor of a host's folder would lead to all above it. That of a mount's copy does not. */
static bool open_layer(struct census *census, struct stat *layer)
{
    const struct disk_meter_setup *setup = &census->setup;
    if (setup->upper && setup->rootfs &&
        (census->upper = mount_clone(AT_FDCWD, setup->upper, false)) >= 0 &&
        (census->merged = mount_clone(AT_FDCWD, setup->rootfs, false)) >= 0 &&
        fstat(census->merged, layer) == 0)
        return true;
    close_fd(&census->upper);
    close_fd(&census->merged);
    return false;
}

struct disk_meter *disk_meter_prepare(const struct disk_meter_setup *setup)
{
    struct disk_meter *meter = NEW(struct disk_meter);
    struct census *census = &meter->census;
    *meter = (struct disk_meter){.alarm = -1, .resurvey = true};
    *census = (struct census){.setup = *setup,
                              .has_root = geteuid() == 0,
                              .group = -1,
                              .own_fds = -1,
                              .upper = -1,
                              .merged = -1,
                              .pause = pause_census};
    census->account.started_ns = file_clock_ns();
    census->account.grant = grant_credit;
    census->account.small = clamp(setup->limit / SMALL_FILES, ACCOUNT_BLOCK, 1 << 20);
    if (census->has_root && !setup->other_mounts &&
        (census->own_fds = open(OWN_FDS, O_PATH | O_CLOEXEC)) >= 0)
        census->group = fanotify_open(0, O_RDONLY | O_LARGEFILE | O_NONBLOCK);
    census->witness =
        (struct witness){.group = -1, .pid_namespace = census->group < 0 ? -1 : setup->init};

    struct stat layer;
    bool layered = open_layer(census, &layer);
    EACH(path, setup->places)
        if (add_place(census, *path, layered ? &layer : NULL) < 0) {
            disk_meter_close(meter);
            return NULL;
        }
    sample_filesystems(meter);
    return meter;
}

bool disk_meter_has_marks(const struct disk_meter *meter)
{
    return meter->census.own_fds >= 0;
}

static descriptor_list opened(const struct census *census)
{
    const int fixed[] = {census->group, census->witness.group, census->own_fds, census->upper,
                         census->merged};
    descriptor_list list = {0};
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        *LIST_ADD(&list) = fixed[i];
    EACH(place, census->places)
        *LIST_ADD(&list) = place->fd;
    return list;
}

descriptor_list disk_meter_descriptors(const struct disk_meter *meter)
{
    descriptor_list list = opened(&meter->census);
    *LIST_ADD(&list) = meter->census.setup.root;
    *LIST_ADD(&list) = meter->census.witness.pid_namespace;
    return list;
}

void disk_meter_close(struct disk_meter *meter)
{
    descriptor_list list = opened(&meter->census);
    EACH(fd, list)
        close_fd(fd);
}

int disk_meter_detach(struct disk_meter *meter)
{
    if (meter->census.own_fds < 0)
        return 0;
    close_fd(&meter->census.own_fds);
    return (meter->census.own_fds = mount_clone(AT_FDCWD, OWN_FDS, false)) < 0 ? -1 : 0;
}
