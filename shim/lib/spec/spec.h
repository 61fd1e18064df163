/* An OCI config, typed. It says what was asked for; nothing here decides what is allowed. */
#pragma once

#include <sys/types.h>

#include "lib/spec/resources.h"

#define OCI_VERSION "1.2.0"
#define STANDARD_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

struct rlimit_setting {
    int resource;
    uint64_t soft, hard;
};
typedef LIST(struct rlimit_setting) rlimit_settings;
typedef LIST(uint32_t) id_list;

struct process {
    strings args, env;
    const char *cwd;
    bool terminal;
    struct console_size {
        uint32_t height, width;
    } console_size;
    struct user {
        uint32_t uid, gid;
        id_list groups;
        struct maybe umask;
    } user;
    struct capabilities {
        strings bounding, effective, permitted, inheritable, ambient;
    } capabilities;
    bool no_new_privileges;
    rlimit_settings rlimits;
    struct maybe oom_score_adj;
    const char *apparmor_profile, *selinux_label;
    struct scheduler {
        bool set;
        uint32_t policy, priority;
        int64_t nice;
        uint64_t flags, runtime, deadline, period;
    } scheduler;
    struct maybe io_priority; /* as ioprio_set takes it */
};

struct id_mapping {
    uint32_t inside, outside, size;
};
typedef LIST(struct id_mapping) id_mappings;

struct id_maps {
    id_mappings uids, gids;
};

enum mount_kind {
    MOUNT_FILESYSTEM,
    MOUNT_BIND,
    /* No config can ask for the kinds below; agentsbx adds them. */
    MOUNT_SELF,    /* the destination, bound onto itself with other flags */
    MOUNT_TEXT,    /* a read-only file that holds `data` */
    MOUNT_SYMLINK, /* a link to `source`, in a root that started empty */
};

/* Two masks of MOUNT_ATTR_* bits, as mount_setattr takes them. */
struct mount_flags {
    uint64_t set, clear;
};

struct mount {
    enum mount_kind kind;
    const char *destination; /* clean */
    const char *type, *source;
    bool recursive;                       /* rbind */
    struct mount_flags flags, tree_flags; /* for the top mount; for it and all below it */
    uint64_t propagation;                 /* MS_PRIVATE and its kin, with MS_REC; or 0 */
    strings options;                      /* those for the filesystem itself */
    bool copy_up;                         /* a tmpfs starts with what it covers */
    bool idmap, idmap_tree;
    struct id_maps maps;

    /* No config can set these. */
    const char *data;
    bool optional;       /* left out where no mount point can be made */
    bool idmap_optional; /* mounted unmapped where the filesystem cannot be mapped */
    bool host_view;      /* the host's programs under `sandbox`: seen as any user sees them */
    bool installation;   /* an interpreter's own folder, too large to search at every start */
    bool point_only;     /* a delegate mounts it, and the kernel takes one sysfs there only once */
    bool on_link;        /* a link at the destination is covered, not followed */
    dev_t device;        /* with `inode`, the source as it was judged; 0 if it was not */
    ino_t inode;
};
typedef LIST(struct mount) mount_list;

/* In the order in which they are joined: a user namespace ends the right to join the others. */
enum namespace_kind {
    NS_PID,
    NS_NETWORK,
    NS_IPC,
    NS_UTS,
    NS_CGROUP,
    NS_TIME,
    NS_MOUNT,
    NS_USER,
    NS_COUNT,
};

extern const struct namespace_type {
    const char *name;      /* in a config */
    const char *proc_name; /* in /proc/PID/ns */
    int flag;
} namespace_types[NS_COUNT];

struct namespace
{
    bool wanted;      /* otherwise the runtime's own is shared */
    const char *path; /* one to join; NULL for a new one */
};

struct device {
    const char *path;
    mode_t mode; /* type and permissions */
    uint32_t major, minor, uid, gid;
};
typedef LIST(struct device) device_list;

enum hook_stage {
    HOOK_PRESTART,
    HOOK_CREATE_RUNTIME,
    HOOK_CREATE_CONTAINER,
    HOOK_START_CONTAINER,
    HOOK_POSTSTART,
    HOOK_POSTSTOP,
    HOOK_STAGES,
};
extern const char *const hook_stage_names[HOOK_STAGES + 1];

struct hook {
    const char *path;
    strings args, env;
    uint32_t timeout_seconds; /* 0 for none */
};
typedef LIST(struct hook) hook_list;

enum filter_action {
    FILTER_ALLOW,
    FILTER_LOG,
    FILTER_ERRNO,
    FILTER_TRACE,
    FILTER_TRAP,
    FILTER_KILL_THREAD,
    FILTER_KILL_PROCESS,
    FILTER_REFUSE, /* by the monitor, which logs it; no config can ask for this */
};
extern const char *const filter_action_names[];

enum comparison {
    COMPARE_NE,
    COMPARE_LT,
    COMPARE_LE,
    COMPARE_EQ,
    COMPARE_GE,
    COMPARE_GT,
    COMPARE_MASKED_EQ, /* (argument & value) == value_two */
};
extern const char *const comparison_names[];

struct condition {
    uint32_t index;
    enum comparison op;
    uint64_t value, value_two;
};
typedef LIST(struct condition) condition_list;

struct syscall_rule {
    strings names;
    enum filter_action action;
    struct maybe error;
    condition_list conditions;
};
typedef LIST(struct syscall_rule) syscall_rules;

struct seccomp_profile {
    bool set;
    enum filter_action default_action;
    struct maybe default_error;
    strings architectures, flags;
    syscall_rules rules;
};

/* A call must pass each profile that is set, and the first to object gives the answer. */
struct syscall_plan {
    struct seccomp_profile guards; /* arguments that are never allowed */
    struct seccomp_profile
        allowlist; /* a plain rule is void for a call that an earlier one names */
    struct seccomp_profile caller;
};

struct time_offset {
    int64_t seconds;
    uint32_t nanoseconds;
};

struct spec {
    const char *version;
    struct process process; /* has no args if the config has no process */
    struct root {
        const char *path; /* NULL, which no config can ask for, is an empty root */
        bool readonly;
    } root;
    const char *hostname, *domainname;
    mount_list mounts;
    bool destinations_resolved; /* no config can set it: a link on the way to one is an error */
    hook_list hooks[HOOK_STAGES];
    pairs annotations;

    struct namespace namespaces[NS_COUNT];
    struct id_maps maps;
    /*
     * No config can set this. The kernel counts inotify instances, timers, pipe buffers and the
     * like by user, so the workload joins a user namespace that owns nothing and only gives it
     * other ids.
     */
    struct own_uids {
        uint32_t owner;  /* of that namespace, and of one that the config asks for; 0 for root */
        id_mappings map; /* mounts are mapped to match, so that owners on disk stay the same */
    } own_uids;
    struct time_offset monotonic_offset, boottime_offset;
    device_list devices;
    const char *cgroups_path;
    struct resources resources;
    pairs sysctls;
    struct seccomp_profile seccomp;
    uint64_t root_propagation;
    strings masked_paths, readonly_paths;
    const char *mount_label;
    struct maybe personality;
};

/* Reads BUNDLE/config.json. Paths relative to the bundle come back absolute. */
int spec_load(const char *bundle, struct spec *out);
/* The process of an exec, laid over what `out` holds: values replace and lists add. */
int process_parse(const char *text, size_t size, struct process *out);
json_reader process_read;
/* All of it but the size of its console. */
void process_write(struct json_writer *writer, const char *key, const struct process *process);
json_reader spec_read, hooks_read;
void spec_write_hooks(struct json_writer *writer, const char *key, hook_list hooks);

const char *rlimit_name(int resource);
extern const char *const seccomp_flag_names[];
/* Every mount option that the runtime itself understands. */
strings mount_option_names(void);
