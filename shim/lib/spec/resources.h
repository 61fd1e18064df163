/* linux.resources, typed. Zero means "not set", as it does to engines, and -1 "unlimited". */
#pragma once

#include "base/json_read.h"

struct pair {
    const char *key, *value;
};
typedef LIST(struct pair) pairs;

json_reader pairs_read;
const char *pairs_get(pairs list, const char *key);

/* For the few numbers where zero is a real value. */
struct maybe {
    bool set;
    int64_t value;
};

struct device_rule {
    bool allow;
    const char *type;          /* "b" or "c"; "a" or NULL for both */
    struct maybe major, minor; /* any, when not set or -1 */
    const char *access;        /* letters of "rwm"; NULL for all three */
};
typedef LIST(struct device_rule) device_rules;

struct disk_setting {
    int64_t major, minor;
    uint64_t rate;
    uint32_t weight, leaf_weight;
};
typedef LIST(struct disk_setting) disk_settings;

struct named_amount {
    const char *name;
    uint64_t amount;
};
typedef LIST(struct named_amount) named_amounts;

struct resources {
    struct memory_resources {
        int64_t limit, reservation, kernel, kernel_tcp;
        int64_t swap; /* memory plus swap */
        struct maybe swappiness;
        bool disable_oom_killer;
    } memory;
    struct cpu_resources {
        uint64_t shares, period, burst, realtime_period;
        int64_t quota, realtime_runtime, idle;
        const char *cpus, *mems;
    } cpu;
    int64_t pids;
    struct disk_resources {
        uint32_t weight, leaf_weight;
        disk_settings weights, read_bps, write_bps, read_iops, write_iops;
    } disk;
    struct network_resources {
        uint32_t class_id;
        named_amounts priorities;
    } network;
    named_amounts hugepages;
    pairs unified;
    device_rules devices; /* in order; a later rule overrides an earlier one */
};

json_reader resources_read;
