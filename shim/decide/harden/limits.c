/* Limits: the policy's default where the caller chose none, and never more than its ceiling. */
#include "base/units.h"
#include "decide/harden/steps.h"

#define JAVA_HEAP_OPTION "-XX:MaxRAMPercentage=75.0"

enum {
    METER_THREADS = 2,
    CPU_PERIOD_US = 100000,
    LEAST_CPU_QUOTA_US = 1000,
    LONGEST_CPU_PERIOD_US = 1000000,
};

static uint64_t lower(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* `asked` is 0 or UNLIMITED where the caller made no choice. */
static uint64_t choose_limit(const struct policy *policy, enum limit limit, uint64_t asked,
                             uint64_t fallback, struct verdict *verdict)
{
    const struct limit_type *type = &limit_types[limit];
    bool chosen = asked && asked != UNLIMITED;
    uint64_t given = lower(chosen ? asked : fallback, policy->limits[limit].max);
    if (given != (chosen ? asked : UNLIMITED))
        note_change(verdict, arena_format("limits.%s", type->name),
                    chosen ? type->format(asked) : "unlimited", type->format(given),
                    chosen ? "the policy's ceiling" : "the default");
    return given;
}

/* Lowers *asked to what an annotation or variable asks for. */
static int read_asked_limit(pairs annotations, strings env, enum limit limit, uint64_t *asked)
{
    const struct limit_type *type = &limit_types[limit];
    const char *text = caller_setting(annotations, env, type->name, type->variable);
    uint64_t value;
    if (!text || text_equal(text, "unlimited"))
        return 0;
    if (type->parse(text, &value) < 0)
        return fail_within("agentsbx.%s (%s)", type->name, type->variable);
    if (value && (!*asked || value < *asked))
        *asked = value;
    return 0;
}

/* What a config's resources ask for in the policy's terms, or 0. Only a cgroup's are there. */
static uint64_t asked_in(const struct resources *resources, enum limit limit)
{
    const struct cpu_resources *cpu = &resources->cpu;
    if (limit == LIMIT_MEMORY && resources->memory.limit)
        return resources->memory.limit > 0 ? (uint64_t)resources->memory.limit : UNLIMITED;
    if (limit == LIMIT_PIDS && resources->pids)
        return resources->pids > 0 ? (uint64_t)resources->pids : UNLIMITED;
    if (limit != LIMIT_CPUS || !cpu->quota)
        return 0;
    uint64_t period = cpu->period ? lower(cpu->period, LONGEST_CPU_PERIOD_US) : CPU_PERIOD_US;
    return cpu->quota < 0 ? UNLIMITED
                          : (lower((uint64_t)cpu->quota, 1ULL << 44) * 1000 + period - 1) / period;
}

static void write_limit(struct resources *resources, enum limit limit, uint64_t value)
{
    int64_t amount = value == UNLIMITED ? -1 : (int64_t)value;
    if (limit == LIMIT_MEMORY) {
        resources->memory.limit = resources->memory.swap = amount; /* no swap */
        if (amount > 0 && resources->memory.reservation > amount)
            resources->memory.reservation = amount;
    } else if (limit == LIMIT_PIDS) {
        resources->pids = amount;
    } else if (limit == LIMIT_CPUS && value != asked_in(resources, limit)) {
        int64_t quota = (int64_t)lower(value, 1ULL << 30) * (CPU_PERIOD_US / 1000);
        resources->cpu.period = CPU_PERIOD_US;
        resources->cpu.quota = amount < 0                   ? -1
                               : quota > LEAST_CPU_QUOTA_US ? quota
                                                            : LEAST_CPU_QUOTA_US;
    }
}

/* Leaves out the settings that would take from the host or get round a limit. */
static void drop_privileged(struct resources *resources, struct verdict *verdict)
{
    struct memory_resources *memory = &resources->memory;
    struct cpu_resources *cpu = &resources->cpu;
    /* Where the kernel does not count swap, a swappiness of 0 is all that keeps it off. */
    bool swappy = memory->swappiness.set && memory->swappiness.value > 0;
    if (memory->swap < 0 || memory->swap > memory->limit || swappy)
        note_change(verdict, "linux.resources.memory.swap", "allowed", "none", "no swap");
    if (memory->disable_oom_killer)
        note_change(verdict, "linux.resources.memory.disableOOMKiller", "true", "false",
                    "the memory limit ends a run");
    if (cpu->realtime_runtime || cpu->burst)
        note_change(verdict, "linux.resources.cpu", "real-time or burst", "left out",
                    "it would pass the CPU limit");
    memory->swap = 0;
    memory->swappiness.set &= !swappy;
    memory->disable_oom_killer = false;
    cpu->realtime_runtime = 0;
    cpu->realtime_period = cpu->burst = 0;
    resources->network = (struct network_resources){0};
    resources->devices = (device_rules){0};

    pairs kept = {0};
    EACH(setting, resources->unified) {
        if (TEXT_IS_ONE_OF(setting->key, "memory.oom.group", "memory.high"))
            *LIST_ADD(&kept) = *setting;
        else
            note_change(verdict, arena_format("linux.resources.unified.%s", setting->key),
                        setting->value, "left out", "it could lift a limit");
    }
    resources->unified = kept;
}

static disk_settings cap_rates(disk_settings asked, disk_settings disks, uint64_t rate)
{
    disk_settings capped = {0};
    EACH(disk, disks) {
        struct disk_setting setting = {.major = disk->major, .minor = disk->minor, .rate = rate};
        EACH(own, asked)
            if (own->major == disk->major && own->minor == disk->minor && own->rate)
                setting.rate = lower(own->rate, setting.rate);
        *LIST_ADD(&capped) = setting;
    }
    return capped;
}

static void cap_disk_rates(const struct host *host, struct disk_resources *disk, uint64_t rate)
{
    if (rate == UNLIMITED)
        return;
    disk_settings disks = host->disks();
    disk->read_bps = cap_rates(disk->read_bps, disks, rate);
    disk->write_bps = cap_rates(disk->write_bps, disks, rate);
}

static bool is_per_process(enum limit limit)
{
    return limit_types[limit].enforcer == BY_MONITOR || limit_types[limit].enforcer == BY_RLIMIT;
}

static int choose_for_sandbox(struct plan *plan, enum limit limit)
{
    const struct policy *policy = plan->request.policy;
    const struct bounds *bounds = &policy->limits[limit];
    uint64_t asked = asked_in(&plan->spec.resources, limit);
    if (read_asked_limit(plan->spec.annotations, (strings){0}, limit, &asked) < 0)
        return -1;
    bool chosen = asked && asked != UNLIMITED;
    if (!caller_setting(plan->spec.annotations, (strings){0}, limit_types[limit].name, "") &&
        read_asked_limit((pairs){0}, plan->main.process.env, limit, &asked) < 0)
        return -1;
    /* A variable may be the image's, so where there is no ceiling it can only lower the default. */
    if (!chosen && bounds->max == UNLIMITED && asked > bounds->fallback)
        asked = 0;
    plan->main.limits[limit] =
        choose_limit(policy, limit, asked, policy->limits[limit].fallback, &plan->main.verdict);
    return 0;
}

int harden_resources(struct plan *plan)
{
    struct resources *resources = &plan->spec.resources;
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++)
        plan->main.limits[limit] = UNLIMITED;
    if (!plan->request.policy->harden)
        return 0;

    drop_privileged(resources, &plan->main.verdict);
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        if (!is_per_process(limit) && choose_for_sandbox(plan, limit) < 0)
            return -1;
        if (limit_types[limit].enforcer == BY_CGROUP)
            write_limit(resources, limit, plan->main.limits[limit]);
        if (limit_types[limit].enforcer == BY_DISK_THROTTLE)
            cap_disk_rates(plan->request.host, &resources->disk, plan->main.limits[limit]);
    }
    return 0;
}

int harden_update(const struct plan *sandbox, struct resources *resources,
                  uint64_t limits[LIMIT_COUNT], struct verdict *verdict)
{
    const struct policy *policy = sandbox->request.policy;
    if (!policy->harden)
        return 0;
    drop_privileged(resources, verdict);
    /* A period alone would stretch the quota that is in force. */
    if (resources->cpu.period && !resources->cpu.quota)
        write_limit(resources, LIMIT_CPUS, limits[LIMIT_CPUS]);
    /* And a quota alone would be read against whatever period is. */
    if (resources->cpu.quota && !resources->cpu.period)
        resources->cpu.period = CPU_PERIOD_US;
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        uint64_t asked = asked_in(resources, limit);
        if (!asked)
            continue;
        limits[limit] = choose_limit(policy, limit, asked, policy->limits[limit].fallback, verdict);
        write_limit(resources, limit, limits[limit]);
    }
    if (resources->disk.read_bps.count || resources->disk.write_bps.count)
        cap_disk_rates(sandbox->request.host, &resources->disk, limits[LIMIT_DISK_RATE]);
    return 0;
}

struct resources harden_undo_update(const struct resources *update,
                                    const uint64_t limits[LIMIT_COUNT])
{
    struct resources undo = {0};
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++)
        if (asked_in(update, limit))
            write_limit(&undo, limit, limits[limit]);
    return undo;
}

static struct rlimit_setting *rlimit_entry(rlimit_settings *list, int resource)
{
    EACH(entry, *list)
        if (entry->resource == resource)
            return entry;
    struct rlimit_setting *entry = LIST_ADD(list);
    *entry = (struct rlimit_setting){resource, UNLIMITED, UNLIMITED};
    return entry;
}

static void cap_rlimit(rlimit_settings *list, int resource, uint64_t most)
{
    struct rlimit_setting *entry = rlimit_entry(list, resource);
    entry->hard = lower(entry->hard, most);
    entry->soft = lower(entry->soft, most);
}

static void set_rlimits(const struct host *host, struct launch_process *run)
{
    rlimit_settings *list = &run->process.rlimits;
    static const int none[] = {RLIMIT_CORE, RLIMIT_RTPRIO, RLIMIT_NICE};
    for (size_t i = 0; i < COUNT_OF(none); i++) {
        uint64_t asked = rlimit_entry(list, none[i])->hard;
        if (asked && asked != UNLIMITED)
            note_change(&run->verdict, arena_format("process.rlimits.%s", rlimit_name(none[i])),
                        format_count(asked), "0", "no core dumps, and no priority over the host");
        cap_rlimit(list, none[i], 0);
    }
    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        const struct limit_type *type = &limit_types[limit];
        if (type->enforcer != BY_RLIMIT)
            continue;
        run->limits[limit] = lower(run->limits[limit], host->highest_rlimit(type->rlimit));
        cap_rlimit(list, type->rlimit, run->limits[limit]);
    }
}

/*
 * A JVM that sees a memory limit takes a quarter of it for its heap, so a job that fits would fail.
 * The variables that could change that make every JVM print a line, so the option goes on the
 * command line, where the caller's own come later and win. An engine's --memory works as under
 * runc.
 */
static void size_java_heap(const struct plan *plan, struct launch_process *run)
{
    strings asked = run->process.args;
    if (!asked.count || plan->main.limits[LIMIT_MEMORY] == UNLIMITED ||
        plan->request.spec->resources.memory.limit > 0 ||
        !(text_equal(asked.items[0], "java") || text_ends_with(asked.items[0], "/java")))
        return;
    run->process.args = STRINGS(asked.items[0], JAVA_HEAP_OPTION);
    strings_extend(&run->process.args, (strings){asked.items + 1, asked.count - 1});
    note_change(&run->verdict, "process.args", "java", "java " JAVA_HEAP_OPTION,
                "the heap can use most of the memory limit");
}

/* For a process whose caller chose no timeout. */
static uint64_t longest_life(const struct plan *plan, bool is_exec)
{
    const struct bounds *bounds = &plan->request.policy->limits[LIMIT_TIMEOUT];
    return is_exec ? plan->main.longest_ms : bounds->idle ? bounds->max : 0;
}

int limit_process(const struct plan *plan, pairs annotations, bool is_exec,
                  struct launch_process *run)
{
    const struct policy *policy = plan->request.policy;
    rlimit_settings given = run->process.rlimits;
    run->process.rlimits = (rlimit_settings){0};
    EACH(entry, given)
        *LIST_ADD(&run->process.rlimits) = *entry;

    for (enum limit limit = 0; limit < LIMIT_COUNT; limit++) {
        const struct limit_type *type = &limit_types[limit];
        if (!is_per_process(limit))
            continue;
        uint64_t asked = type->enforcer == BY_RLIMIT
                             ? rlimit_entry(&run->process.rlimits, type->rlimit)->hard
                             : 0;
        uint64_t fallback = is_exec ? plan->main.limits[limit] : policy->limits[limit].fallback;
        /* The Pod ends with its pause container, which runs none of the caller's code. */
        if (limit == LIMIT_TIMEOUT && plan->caller.pod_holder && !is_exec)
            fallback = policy->limits[limit].max;
        else if (read_asked_limit(annotations, run->process.env, limit, &asked) < 0)
            return -1;
        run->limits[limit] = choose_limit(policy, limit, asked, fallback, &run->verdict);
        if (limit == LIMIT_TIMEOUT && !asked)
            run->longest_ms = longest_life(plan, is_exec);
    }
    set_rlimits(plan->request.host, run);
    size_java_heap(plan, run);
    if (plan->request.without_cgroup) {
        /* The meter measures the rest of what a cgroup would bound. Its threads count here too. */
        cap_rlimit(&run->process.rlimits, RLIMIT_NPROC,
                   lower(run->limits[LIMIT_PIDS], UNLIMITED - METER_THREADS) + METER_THREADS);
        EACH(entry, run->process.rlimits)
            cap_rlimit(&run->process.rlimits, entry->resource,
                       plan->request.host->highest_rlimit(entry->resource));
    }
    return 0;
}
