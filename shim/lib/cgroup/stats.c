/* A group's figures, as runc's `events --stats` prints them. */
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/units.h"
#include "lib/cgroup/folders.h"

enum {
    NS_PER_US = 1000,
    NS_PER_SECOND = 1000000000,
};

/* Each line of the file, as words. */
typedef LIST(strings) rows;

static rows read_rows(const char *folder, const char *file)
{
    rows table = {0};
    AUTO_BUFFER struct buffer content = {0};
    AUTO_CLOSE int fd = cgroup_folder_open(folder, file, O_RDONLY);
    if (fd < 0 || read_all(fd, 1 << 20, &content) < 0 || !content.size)
        return table;
    strings lines = strings_split(content.data, "\n");
    EACH(line, lines)
        *LIST_ADD(&table) = strings_split(*line, " :=");
    return table;
}

static void put_digits(struct json_writer *writer, const char *key, const char *digits)
{
    uint64_t number;
    if (text_to_number(digits, &number))
        json_put_number(writer, key, number);
}

static void write_cpu_usage(struct json_writer *writer, const struct cgroups *cgroups)
{
    const char *v1 = folder_v1(cgroups, "cpuacct");
    const char *folder = v1 ? v1 : cgroups->unified;
    const char *file = v1 ? "cpuacct.stat" : "cpu.stat";
    uint64_t unit = v1 ? NS_PER_SECOND / (uint64_t)sysconf(_SC_CLK_TCK) : NS_PER_US;
    json_open_object(writer, "usage");
    json_put_number(writer, "total", cgroup_cpu_ns(cgroups));
    json_put_number(writer, "kernel",
                    unit * folder_number(folder, file, v1 ? "system" : "system_usec"));
    json_put_number(writer, "user", unit * folder_number(folder, file, v1 ? "user" : "user_usec"));
    rows per_cpu = read_rows(v1, "cpuacct.usage_percpu");
    if (per_cpu.count) {
        json_open_array(writer, "percpu");
        EACH(digits, per_cpu.items[0])
            put_digits(writer, NULL, *digits);
        json_close_array(writer);
    }
    json_close_object(writer);
}

static void write_cpu(struct json_writer *writer, const struct cgroups *cgroups)
{
    const char *folder = folder_of(cgroups, "cpu");
    json_open_object(writer, "cpu");
    write_cpu_usage(writer, cgroups);
    json_open_object(writer, "throttling");
    json_put_number(writer, "periods", folder_number(folder, "cpu.stat", "nr_periods"));
    json_put_number(writer, "throttledPeriods", folder_number(folder, "cpu.stat", "nr_throttled"));
    json_put_number(writer, "throttledTime",
                    folders_are_v2(cgroups)
                        ? folder_number(folder, "cpu.stat", "throttled_usec") * NS_PER_US
                        : folder_number(folder, "cpu.stat", "throttled_time"));
    json_close_object(writer);
    json_close_object(writer);
}

struct memory_figures {
    uint64_t limit, usage, peak, failures;
};

static struct memory_figures read_figures(const char *folder, bool v2, const char *prefix)
{
    static const char *const v1_files[] = {"limit_in_bytes", "usage_in_bytes", "max_usage_in_bytes",
                                           "failcnt"};
    static const char *const v2_files[] = {"max", "current", "peak", "events"};
    const char *const *files = v2 ? v2_files : v1_files;
    return (struct memory_figures){
        folder_number(folder, arena_format("%s.%s", prefix, files[0]), NULL),
        folder_number(folder, arena_format("%s.%s", prefix, files[1]), NULL),
        folder_number(folder, arena_format("%s.%s", prefix, files[2]), NULL),
        folder_number(folder, arena_format("%s.%s", prefix, files[3]), v2 ? "max" : NULL),
    };
}

static void write_figures(struct json_writer *writer, const char *key,
                          struct memory_figures figures)
{
    json_open_object(writer, key);
    json_put_number(writer, "limit", figures.limit);
    json_put_number(writer, "usage", figures.usage);
    json_put_number(writer, "max", figures.peak);
    json_put_number(writer, "failcnt", figures.failures);
    json_close_object(writer);
}

static void write_memory(struct json_writer *writer, const struct cgroups *cgroups)
{
    bool v2 = folders_are_v2(cgroups);
    const char *folder = folder_of(cgroups, "memory");
    struct memory_figures memory = read_figures(folder, v2, "memory");
    struct memory_figures swap = read_figures(folder, v2, v2 ? "memory.swap" : "memory.memsw");
    /* "swap" is memory plus swap, and the sum of two peaks is no peak. */
    if (v2) {
        swap.usage += memory.usage;
        swap.peak = 0;
        if (__builtin_add_overflow(swap.limit, memory.limit, &swap.limit))
            swap.limit = UNLIMITED;
    }
    json_open_object(writer, "memory");
    json_put_number(writer, "cache", folder_number(folder, "memory.stat", v2 ? "file" : "cache"));
    write_figures(writer, "usage", memory);
    write_figures(writer, "swap", swap);
    write_figures(writer, "kernel", read_figures(folder, v2, "memory.kmem"));
    write_figures(writer, "kernelTCP", read_figures(folder, v2, "memory.kmem.tcp"));
    json_open_object(writer, "raw");
    rows raw = read_rows(folder, "memory.stat");
    EACH(row, raw)
        if (row->count == 2)
            put_digits(writer, row->items[0], row->items[1]);
    json_close_object(writer);
    json_close_object(writer);
}

static void write_pids(struct json_writer *writer, const struct cgroups *cgroups)
{
    uint64_t limit = folder_number(folder_of(cgroups, "pids"), "pids.max", NULL);
    json_open_object(writer, "pids");
    json_put_number(writer, "current", cgroup_task_count(cgroups));
    if (limit != UNLIMITED)
        json_put_number(writer, "limit", limit);
    json_close_object(writer);
}

/* A row is the major and minor numbers, then pairs of a name and a count. */
static void write_disk_row(struct json_writer *writer, strings row, const char *v2_unit)
{
    for (size_t i = 2; i + 1 < row.count; i += 2) {
        const char *operation = row.items[i];
        if (v2_unit) {
            if (!strchr("rw", operation[0]) || !text_equal(operation + 1, v2_unit))
                continue;
            operation = operation[0] == 'r' ? "Read" : "Write";
        }
        json_open_object(writer, NULL);
        put_digits(writer, "major", row.items[0]);
        put_digits(writer, "minor", row.items[1]);
        json_put_text(writer, "op", operation);
        put_digits(writer, "value", row.items[i + 1]);
        json_close_object(writer);
    }
}

static void write_disks(struct json_writer *writer, const struct cgroups *cgroups, const char *key,
                        const char *v1_file, const char *v2_unit)
{
    bool v2 = folders_are_v2(cgroups);
    rows table = read_rows(folder_of(cgroups, "blkio"), v2 ? "io.stat" : v1_file);
    json_open_array(writer, key);
    EACH(row, table)
        write_disk_row(writer, *row, v2 ? v2_unit : NULL);
    json_close_array(writer);
}

void cgroup_write_stats(struct json_writer *writer, const struct cgroups *cgroups)
{
    if (!cgroup_exists(cgroups))
        return;
    write_cpu(writer, cgroups);
    write_memory(writer, cgroups);
    write_pids(writer, cgroups);
    json_open_object(writer, "blkio");
    write_disks(writer, cgroups, "ioServiceBytesRecursive",
                "blkio.throttle.io_service_bytes_recursive", "bytes");
    write_disks(writer, cgroups, "ioServicedRecursive", "blkio.throttle.io_serviced_recursive",
                "ios");
    json_close_object(writer);
}
