#include "lib/cgroup/settings.h"

#include <inttypes.h>
#include <string.h>

enum {
    MIN_SHARES = 2,
    DEFAULT_SHARES = 1024,
    MAX_SHARES = 262144,
    MAX_WEIGHT = 10000,
    MIN_DISK_WEIGHT = 10,
    MAX_DISK_WEIGHT = 1000,
};

struct setting_table {
    settings *list;
    bool fresh;
    const char *unlimited; /* as this version spells it */
};

const char *setting_controller(const struct setting *setting)
{
    return arena_copy(setting->file, strcspn(setting->file, "."));
}

/* Returns the new entry, or a spare one if `value` is NULL. */
static struct setting *add(struct setting_table *table, const char *file, const char *value)
{
    struct setting *setting = value ? LIST_ADD(table->list) : NEW(struct setting);
    *setting = (struct setting){.file = file, .value = value};
    return setting;
}

static const char *decimal(uint64_t number)
{
    return arena_format("%" PRIu64, number);
}

/* These four are NULL when there is nothing to write. */
static const char *if_set(uint64_t number)
{
    return number ? decimal(number) : NULL;
}

static const char *if_given(const char *text)
{
    return text && *text ? text : NULL;
}

static const char *if_changed(const struct setting_table *table, uint64_t number, uint64_t initial)
{
    return table->fresh && number == initial ? NULL : if_set(number);
}

static const char *limit(const struct setting_table *table, int64_t number)
{
    if (number < 0)
        return table->fresh ? NULL : table->unlimited;
    return if_set((uint64_t)number);
}

static const char *for_disk(const struct disk_setting *disk, const char *value)
{
    return value ? arena_format("%" PRId64 ":%" PRId64 " %s", disk->major, disk->minor, value)
                 : NULL;
}

/* Lifting the memory limit lifts that of memory plus swap, unless that is given too. */
static int64_t swap_limit(const struct memory_resources *memory)
{
    return memory->limit < 0 && !memory->swap ? -1 : memory->swap;
}

static bool is_file_name(const char *name)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzKMGB0123456789_.";
    return *name && !name[strspn(name, letters)];
}

static int check_common(const struct resources *limits)
{
    if (limits->memory.swap > 0 && limits->memory.swap < limits->memory.limit)
        return fail("the limit of memory plus swap must not be below the memory limit");
    EACH(pages, limits->hugepages)
        if (!pages->name || !is_file_name(pages->name) || strchr(pages->name, '.'))
            return fail("\"%s\" is not a huge page size", pages->name ? pages->name : "");
    return 0;
}

static void add_common(struct setting_table *table, const struct resources *limits)
{
    add(table, "pids.max", limits->pids < 0 && !table->fresh ? "max" : limit(table, limits->pids));
    add(table, "cpuset.cpus", if_given(limits->cpu.cpus));
    add(table, "cpuset.mems", if_given(limits->cpu.mems));
    /* After the weight, which an idle group refuses. */
    add(table, "cpu.idle", if_set((uint64_t)limits->cpu.idle));
}

static void add_hugepages(struct setting_table *table, named_amounts hugepages, const char *suffix)
{
    EACH(pages, hugepages) {
        const char *amount = decimal(pages->amount);
        add(table, arena_format("hugetlb.%s.%s", pages->name, suffix), amount);
        add(table, arena_format("hugetlb.%s.rsvd.%s", pages->name, suffix), amount)->need =
            SETTING_OPTIONAL;
    }
}

static void add_with_other(struct setting_table *table, const char *file, const char *value,
                           const char *other_file, const char *other_value)
{
    struct setting *setting = add(table, file, value);
    setting->other_file = other_file;
    setting->other_value = other_value;
}

static void add_v1_memory(struct setting_table *table, const struct memory_resources *memory)
{
    static const char swap_file[] = "memory.memsw.limit_in_bytes";
    int64_t swap = swap_limit(memory);
    add(table, "memory.limit_in_bytes", limit(table, memory->limit));
    add(table, "memory.soft_limit_in_bytes", limit(table, memory->reservation));
    if (memory->swappiness.set && memory->swappiness.value >= 0)
        add(table, "memory.swappiness", decimal((uint64_t)memory->swappiness.value));
    if (swap > 0)
        add_with_other(table, swap_file, limit(table, swap), "memory.swappiness", "0");
    else
        add(table, swap_file, limit(table, swap))->need = SETTING_OPTIONAL;
    /* Kernel memory counts against the memory limit; its own limits are being removed. */
    add(table, "memory.kmem.limit_in_bytes", limit(table, memory->kernel))->need = SETTING_OPTIONAL;
    add(table, "memory.kmem.tcp.limit_in_bytes", limit(table, memory->kernel_tcp))->need =
        SETTING_OPTIONAL;
    add(table, "memory.oom_control", memory->disable_oom_killer ? "1" : NULL);
}

static void add_v1_cpu(struct setting_table *table, const struct cpu_resources *cpu)
{
    add(table, "cpu.shares", if_changed(table, cpu->shares, DEFAULT_SHARES));
    add(table, "cpu.cfs_period_us", if_changed(table, cpu->period, DEFAULT_CPU_PERIOD_US));
    add(table, "cpu.cfs_quota_us", limit(table, cpu->quota));
    add(table, "cpu.cfs_burst_us", if_set(cpu->burst));
    add(table, "cpu.rt_period_us", if_set(cpu->realtime_period));
    add(table, "cpu.rt_runtime_us",
        cpu->realtime_runtime < 0 ? "-1" : if_set((uint64_t)cpu->realtime_runtime));
}

static void add_v1_rates(struct setting_table *table, const char *file, disk_settings rates)
{
    EACH(disk, rates)
        add(table, file, for_disk(disk, decimal(disk->rate)));
}

static void add_v1_disk(struct setting_table *table, const struct disk_resources *disks)
{
    const char *weight = if_set(disks->weight);
    add_with_other(table, "blkio.weight", weight, "blkio.bfq.weight", weight);
    add(table, "blkio.leaf_weight", if_set(disks->leaf_weight));
    EACH(disk, disks->weights) {
        weight = for_disk(disk, if_set(disk->weight));
        add_with_other(table, "blkio.weight_device", weight, "blkio.bfq.weight_device", weight);
        add(table, "blkio.leaf_weight_device", for_disk(disk, if_set(disk->leaf_weight)));
    }
    add_v1_rates(table, "blkio.throttle.read_bps_device", disks->read_bps);
    add_v1_rates(table, "blkio.throttle.write_bps_device", disks->write_bps);
    add_v1_rates(table, "blkio.throttle.read_iops_device", disks->read_iops);
    add_v1_rates(table, "blkio.throttle.write_iops_device", disks->write_iops);
}

int settings_for_v1(const struct resources *limits, bool fresh, settings *out)
{
    struct setting_table table = {out, fresh, "-1"};
    if (check_common(limits) < 0)
        return -1;
    if (limits->unified.count)
        return fail("the setting \"%s\" needs cgroup v2, and this host has v1",
                    limits->unified.items[0].key);
    add_v1_memory(&table, &limits->memory);
    add_v1_cpu(&table, &limits->cpu);
    add_common(&table, limits);
    add_v1_disk(&table, &limits->disk);
    add_hugepages(&table, limits->hugepages, "limit_in_bytes");
    add(&table, "net_cls.classid", if_set(limits->network.class_id));
    EACH(priority, limits->network.priorities)
        add(&table, "net_prio.ifpriomap",
            arena_format("%s %" PRIu64, priority->name, priority->amount));
    return 0;
}

static int add_v2_memory(struct setting_table *table, const struct memory_resources *memory)
{
    int64_t swap = swap_limit(memory);
    if (swap > 0 && !memory->limit)
        return fail("a limit of memory plus swap needs a memory limit too");
    add(table, "memory.max", limit(table, memory->limit));
    add(table, "memory.low", memory->reservation < 0 ? "max" : limit(table, memory->reservation));
    /* The spec counts memory and swap together; v2 counts swap alone. */
    if (swap > 0)
        add(table, "memory.swap.max",
            decimal((uint64_t)(memory->limit > 0 ? swap - memory->limit : swap)))
            ->need = SETTING_REQUIRED_WITH_SWAP;
    else
        add(table, "memory.swap.max", limit(table, swap))->need = SETTING_OPTIONAL;
    return 0;
}

/* These two spare every command the loading of libm. For x >= 1. */
static double binary_logarithm(double x)
{
    double result = 0;
    while (x >= 2) {
        x /= 2;
        result += 1;
    }
    double bit = 1;
    for (int i = 0; i < 48; i++) {
        bit /= 2;
        x *= x;
        if (x >= 2) {
            x /= 2;
            result += bit;
        }
    }
    return result;
}

static double power_of_ten(double exponent)
{
    const double ln10 = 2.302585092994046;
    double sum = 1;
    double term = 1;
    for (int i = 1; i < 64; i++) {
        term *= exponent * ln10 / i;
        sum += term;
    }
    return sum;
}

/* The curve that runc and crun use. It maps 2, 1024 and 262144 to 1, 100 and 10000. */
static uint64_t weight_from_shares(uint64_t shares)
{
    if (shares <= MIN_SHARES || shares >= MAX_SHARES)
        return shares <= MIN_SHARES ? 1 : MAX_WEIGHT;
    double log = binary_logarithm((double)shares);
    double weight = power_of_ten((log * log + 125 * log) / 612 - 7.0 / 34);
    return (uint64_t)(weight - 1e-9) + 1;
}

static void add_v2_cpu(struct setting_table *table, const struct cpu_resources *cpu)
{
    if (if_changed(table, cpu->shares, DEFAULT_SHARES))
        add(table, "cpu.weight", decimal(weight_from_shares(cpu->shares)));
    if (limit(table, cpu->quota) || if_changed(table, cpu->period, DEFAULT_CPU_PERIOD_US))
        add(table, "cpu.max",
            arena_format("%s %" PRIu64, cpu->quota > 0 ? decimal((uint64_t)cpu->quota) : "max",
                         cpu->period ? cpu->period : DEFAULT_CPU_PERIOD_US));
    add(table, "cpu.max.burst", if_set(cpu->burst));
}

/* BFQ keeps v1's range of weights; io.weight has a wider one. */
static const char *widen_disk_weight(uint64_t weight)
{
    uint64_t above = weight > MIN_DISK_WEIGHT ? weight - MIN_DISK_WEIGHT : 0;
    return decimal(1 + above * (MAX_WEIGHT - 1) / (MAX_DISK_WEIGHT - MIN_DISK_WEIGHT));
}

static void add_v2_rates(struct setting_table *table, const char *key, disk_settings rates)
{
    EACH(disk, rates)
        add(table, "io.max",
            for_disk(disk, arena_format("%s=%s", key, disk->rate ? decimal(disk->rate) : "max")));
}

static void add_v2_disk(struct setting_table *table, const struct disk_resources *disks)
{
    if (disks->weight)
        add_with_other(table, "io.bfq.weight", decimal(disks->weight), "io.weight",
                       widen_disk_weight(disks->weight));
    EACH(disk, disks->weights)
        add_with_other(table, "io.bfq.weight", for_disk(disk, if_set(disk->weight)), "io.weight",
                       for_disk(disk, widen_disk_weight(disk->weight)));
    add_v2_rates(table, "rbps", disks->read_bps);
    add_v2_rates(table, "wbps", disks->write_bps);
    add_v2_rates(table, "riops", disks->read_iops);
    add_v2_rates(table, "wiops", disks->write_iops);
}

/* A controller's settings only: cgroup.* moves and kills processes, and a partition takes CPUs
 * away from the host. */
static bool is_unified_key(const char *key)
{
    const char *dot = strchr(key, '.');
    return is_file_name(key) && dot && dot[1] &&
           TEXT_IS_ONE_OF(arena_copy(key, (size_t)(dot - key)), "cpu", "cpuset", "dmem", "hugetlb",
                          "io", "memory", "misc", "pids", "rdma") &&
           !text_after(key, "cpuset.cpus.");
}

static int add_unified(struct setting_table *table, pairs unified)
{
    EACH(pair, unified) {
        if (!is_unified_key(pair->key))
            return fail("\"%s\" is not a cgroup setting that a sandbox may have", pair->key);
        /* The kernel reads one line from each write. */
        strings lines = strings_split(pair->value, "\n");
        EACH(line, lines)
            add(table, pair->key, *line);
    }
    return 0;
}

/* v2 has no swappiness, OOM switch, kernel memory, real-time share, leaf weight or network class.
 * None of them confines anything there, so they are passed over, as runc does. */
int settings_for_v2(const struct resources *limits, bool fresh, settings *out)
{
    struct setting_table table = {out, fresh, "max"};
    if (check_common(limits) < 0 || add_v2_memory(&table, &limits->memory) < 0)
        return -1;
    add_v2_cpu(&table, &limits->cpu);
    add_common(&table, limits);
    add_v2_disk(&table, &limits->disk);
    add_hugepages(&table, limits->hugepages, "max");
    return add_unified(&table, limits->unified);
}
