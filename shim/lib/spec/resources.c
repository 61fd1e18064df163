#include "lib/spec/resources.h"

#include <string.h>

#include "lib/spec/readers.h"

int pairs_read(const struct json *value, void *out)
{
    if (json_expect(value, JSON_OBJECT) < 0)
        return -1;
    JSON_EACH(member, value) {
        struct pair *pair = LIST_ADD((pairs *)out);
        pair->key = member->key;
        if (json_read_text(member, &pair->value) < 0)
            return -1;
    }
    return 0;
}

const char *pairs_get(pairs list, const char *key)
{
    EACH(pair, list)
        if (text_equal(pair->key, key))
            return pair->value;
    return NULL;
}

int maybe_read(const struct json *value, void *out)
{
    struct maybe *maybe = out;
    maybe->set = true;
    return json_read_i64(value, &maybe->value);
}

static int read_swappiness(const struct json *value, void *out)
{
    /* Docker sends "not set" as -1 in an unsigned field. */
    return TEXT_IS_ONE_OF(value->text, "-1", "18446744073709551615") ? 0 : maybe_read(value, out);
}

JSON_OBJECT_READER(read_memory, FIELD("limit", json_read_i64, struct memory_resources, limit),
                   FIELD("reservation", json_read_i64, struct memory_resources, reservation),
                   FIELD("swap", json_read_i64, struct memory_resources, swap),
                   FIELD("kernel", json_read_i64, struct memory_resources, kernel),
                   FIELD("kernelTCP", json_read_i64, struct memory_resources, kernel_tcp),
                   FIELD("swappiness", read_swappiness, struct memory_resources, swappiness),
                   FIELD("disableOOMKiller", json_read_bool, struct memory_resources,
                         disable_oom_killer))

JSON_OBJECT_READER(read_cpu, FIELD("shares", json_read_u64, struct cpu_resources, shares),
                   FIELD("quota", json_read_i64, struct cpu_resources, quota),
                   FIELD("period", json_read_u64, struct cpu_resources, period),
                   FIELD("burst", json_read_u64, struct cpu_resources, burst),
                   FIELD("realtimeRuntime", json_read_i64, struct cpu_resources, realtime_runtime),
                   FIELD("realtimePeriod", json_read_u64, struct cpu_resources, realtime_period),
                   FIELD("idle", json_read_i64, struct cpu_resources, idle),
                   FIELD("cpus", json_read_text, struct cpu_resources, cpus),
                   FIELD("mems", json_read_text, struct cpu_resources, mems))

JSON_OBJECT_READER(read_pids, WHOLE("limit", json_read_i64))

JSON_OBJECT_READER(read_disk_setting, REQUIRED("major", json_read_i64, struct disk_setting, major),
                   REQUIRED("minor", json_read_i64, struct disk_setting, minor),
                   FIELD("rate", json_read_u64, struct disk_setting, rate),
                   FIELD("weight", json_read_u32, struct disk_setting, weight),
                   FIELD("leafWeight", json_read_u32, struct disk_setting, leaf_weight))
SPEC_LIST_READER(read_disk_settings, disk_settings, read_disk_setting)

JSON_OBJECT_READER(
    read_disk, FIELD("weight", json_read_u32, struct disk_resources, weight),
    FIELD("leafWeight", json_read_u32, struct disk_resources, leaf_weight),
    FIELD("weightDevice", read_disk_settings, struct disk_resources, weights),
    FIELD("throttleReadBpsDevice", read_disk_settings, struct disk_resources, read_bps),
    FIELD("throttleWriteBpsDevice", read_disk_settings, struct disk_resources, write_bps),
    FIELD("throttleReadIOPSDevice", read_disk_settings, struct disk_resources, read_iops),
    FIELD("throttleWriteIOPSDevice", read_disk_settings, struct disk_resources, write_iops))

JSON_OBJECT_READER(read_priority, REQUIRED("name", json_read_text, struct named_amount, name),
                   FIELD("priority", json_read_u64, struct named_amount, amount))
SPEC_LIST_READER(read_priorities, named_amounts, read_priority)

JSON_OBJECT_READER(read_network,
                   FIELD("classID", json_read_u32, struct network_resources, class_id),
                   FIELD("priorities", read_priorities, struct network_resources, priorities))

JSON_OBJECT_READER(read_hugepage, REQUIRED("pageSize", json_read_text, struct named_amount, name),
                   FIELD("limit", json_read_u64, struct named_amount, amount))
SPEC_LIST_READER(read_hugepages, named_amounts, read_hugepage)

static int read_device_rule(const struct json *value, void *out)
{
    static const struct json_field fields[] = {
        FIELD("allow", json_read_bool, struct device_rule, allow),
        FIELD("type", json_read_text, struct device_rule, type),
        FIELD("major", maybe_read, struct device_rule, major),
        FIELD("minor", maybe_read, struct device_rule, minor),
        FIELD("access", json_read_text, struct device_rule, access),
        {0},
    };
    const struct device_rule *rule = out;
    if (json_read_object(value, fields, out) < 0)
        return -1;
    if (rule->type && !TEXT_IS_ONE_OF(rule->type, "a", "b", "c"))
        return json_fail(value, "type is not a, b or c");
    if (rule->access && rule->access[strspn(rule->access, "rwm")])
        return json_fail(value, "access has letters other than r, w and m");
    return 0;
}
SPEC_LIST_READER(read_device_rules, device_rules, read_device_rule)

JSON_OBJECT_READER(read_resources, FIELD("memory", read_memory, struct resources, memory),
                   FIELD("cpu", read_cpu, struct resources, cpu),
                   FIELD("pids", read_pids, struct resources, pids),
                   FIELD("blockIO", read_disk, struct resources, disk),
                   FIELD("network", read_network, struct resources, network),
                   FIELD("hugepageLimits", read_hugepages, struct resources, hugepages),
                   FIELD("unified", pairs_read, struct resources, unified),
                   FIELD("devices", read_device_rules, struct resources, devices),
                   WHOLE("rdma", unsupported_read))

int resources_read(const struct json *value, void *out)
{
    return read_resources(value, out);
}
