/* A policy, typed: the built-in or file that was chosen, on top of those it extends. */
#pragma once

#include "base/places.h"
#include "lib/audit/admission.h"
#include "lib/audit/log.h"
#include "lib/inspect/mask.h"
#include "lib/inspect/rules.h"
#include "workers/proxy/egress.h"

/* What holds a workload to a limit. The first three bound a sandbox, the others each process. */
enum limit_enforcer {
    BY_CGROUP, /* `update` can change these */
    BY_DISK_THROTTLE,
    BY_DISK_METER,
    BY_MONITOR,
    BY_RLIMIT,
};

/* Each limit, with the members of its limit_type. tests/e2e/test_limits.py tries to pass each. */
#define LIMITS(X)                                                                             \
    X(LIMIT_TIMEOUT, "timeout", "AGENTSBX_TIMEOUT", "timeout_ms", duration, BY_MONITOR)       \
    X(LIMIT_MEMORY, "memory", "AGENTSBX_MEMORY", "memory_bytes", size, BY_CGROUP)             \
    X(LIMIT_CPUS, "cpus", "AGENTSBX_CPUS", "millicpus", thousandths, BY_CGROUP)               \
    X(LIMIT_PIDS, "pids", "AGENTSBX_PIDS", "pids", count, BY_CGROUP)                          \
    X(LIMIT_OUTPUT, "output", "AGENTSBX_OUTPUT", "output_bytes", size, BY_MONITOR,            \
      .default_is_ceiling = true)                                                             \
    X(LIMIT_DISK, "disk", "AGENTSBX_DISK", "disk_bytes", size, BY_DISK_METER,                 \
      .default_is_ceiling = true)                                                             \
    X(LIMIT_DISK_RATE, "disk_rate", "AGENTSBX_DISK_RATE", "disk_bytes_per_second", size,      \
      BY_DISK_THROTTLE)                                                                       \
    X(LIMIT_FILE_SIZE, "file_size", "AGENTSBX_FILE_SIZE", "file_size_bytes", size, BY_RLIMIT, \
      .rlimit = RLIMIT_FSIZE)                                                                 \
    X(LIMIT_OPEN_FILES, "open_files", "AGENTSBX_OPEN_FILES", "open_files", count, BY_RLIMIT,  \
      .rlimit = RLIMIT_NOFILE)                                                                \
    X(LIMIT_CPU_TIME, "cpu_time", "AGENTSBX_CPU_TIME", "cpu_time_ms", duration, BY_MONITOR)

#define LIMIT_CONSTANT(constant, ...) constant,
enum limit {
    LIMITS(LIMIT_CONSTANT) LIMIT_COUNT
};

extern const struct limit_type {
    const char *name;        /* in a policy, and after "agentsbx." in an annotation */
    const char *variable;    /* in the environment */
    const char *record_name; /* in the log */
    json_reader *read;
    int (*parse)(const char *text, uint64_t *value);
    const char *(*format)(uint64_t value);
    enum limit_enforcer enforcer;
    int rlimit;              /* for BY_RLIMIT */
    bool default_is_ceiling; /* unless `max` is given */
} limit_types[LIMIT_COUNT];

enum limit limit_named(const char *name); /* LIMIT_COUNT if there is none */

struct bounds {
    uint64_t fallback, max; /* or UNLIMITED */
    bool max_given;
    bool idle; /* the default timeout counts from the latest use */
};

struct language {
    const char *name;
    strings command;  /* the file's path is appended */
    const char *file; /* the name that the code is saved under */
};
typedef LIST(struct language) language_list;

const struct language *policy_language(language_list languages, const char *name);

/* What agentsbx gives by itself and another runtime might not. */
enum protection {
    PROTECTION_USER,
    PROTECTION_ALLOWLIST,
    PROTECTION_ARGUMENTS,
    PROTECTION_WATCHING,
};
extern const char *const protection_names[];

struct policy {
    const char *name;
    LIST(const struct json *) documents; /* the files as read, the base first */
    strings files;                       /* the paths of those that are not built in */

    bool harden; /* false runs a config as it is */
    struct policy_user {
        uint32_t uid, gid;
    } user;
    struct bounds limits[LIMIT_COUNT];
    struct syscall_policy {
        strings allow, deny;
        strings probes; /* answered ENOSYS by the filter itself, and not logged */
    } syscalls;
    struct egress_settings network;
    struct mount_policy {
        strings allow, protect, scratch;
        bool scratch_exec;
    } mounts;
    strings hooks;   /* programs that may run as hooks */
    strings sysctls; /* names that may be set; a final * matches any rest */
    bool drop_credentials;
    struct admission_settings admission;
    struct audit_settings audit;
    rule_list rules;
    mask_list masks;
    language_list languages;
    strings wasm_engine;  /* its command line */
    strings signing_keys; /* if any, only signed code starts */
    struct delegate {
        const char *path; /* another OCI runtime, or NULL */
        strings args, supplies, waive;
    } delegate;
};

/* `choice` is a name or a file. NULL is the host's policy.json or, if there is none, `default`. */
int policy_load(const char *choice, struct policy *out);
/* What a policy that extends nothing starts from: no call is allowed, and no limit is set. */
struct policy policy_blank(const char *name);
/* Lays one document over the policy. */
int policy_apply(const struct json *document, struct policy *policy);
/* The whole of it, as a policy file that extends nothing. */
void policy_write(struct json_writer *writer, const struct policy *policy);

/* What is too slow for every start: that the patterns compile and the keys decode. */
int policy_check(const struct policy *policy);

/* The text of a built-in policy, or NULL. */
const char *policy_builtin(const char *name);

/* Whether syscalls.allow has it and syscalls.deny does not. */
bool policy_allows_call(const struct policy *policy, const char *name);
