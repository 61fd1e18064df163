/* The one place that decides policy: from what a caller asked for to what it gets. */
#pragma once

#include "decide/harden/host.h"
#include "decide/harden/inbound.h"
#include "decide/policy/policy.h"
#include "lib/inspect/code.h"
#include "workers/folders/sweep/sweeper.h"

/* Inside the sandbox. Signed scripts run from a copy here, which the workload cannot change. */
#define VERIFIED_CODE_FOLDER "/dev/verified"

#define NO_SIGNATURE                                                                             \
    "refused: the policy starts only signed code; give the signature in AGENTSBX_SIGNATURE, or " \
    "beside a script as NAME.minisig"

enum engine {
    ENGINE_OCI,
    ENGINE_DOCKER,
    ENGINE_KUBERNETES,
    ENGINE_PODMAN,
    ENGINE_SANDBOX, /* the `sandbox` command */
};
extern const char *const engine_names[];

struct request {
    const char *id, *bundle; /* `sandbox` has no bundle */
    const struct spec *spec;
    const struct policy *policy;
    const struct host *host;
    bool without_cgroup;  /* the launch can make none, so rlimits must stand in */
    size_t preserved_fds; /* descriptors beyond the standard three that the caller passes */
};

/* Who asked, as far as the engine tells. NULL where it does not. */
struct caller {
    enum engine engine;
    const char *session, *namespace, *pod, *container, *image;
    const char *pod_id, *pod_uid;
    const char *data_root; /* the engine's */
    bool pod_holder;       /* the pause container */
};

struct change {
    const char *field, *from, *to, *why;
};
typedef LIST(struct change) change_list;

/* What hardening did and, after a refusal, the policy entry that would lift it. */
struct verdict {
    change_list changes;
    struct pair needs;
};

/* One process, ready to run: the main one or an exec. */
struct launch_process {
    unsigned number; /* 0 for the main one */
    struct process process;
    uint32_t host_uid, host_gid; /* its ids outside any user namespace */
    uint64_t limits[LIMIT_COUNT];
    uint64_t longest_ms; /* if above the timeout, use moves the deadline, up to this */
    const char *session, *signature;
    strings asked_args;     /* before a WebAssembly engine was put in front */
    struct code_place code; /* within asked_args */
    bool must_be_signed;
    bool code_can_be_refused;    /* by a rule, so a script that cannot be read is refused too */
    bool lends_input;            /* its caller goes on using stdin; see workers/streams/loan.h */
    bool starts_without_program; /* a missing one is told by the exit status */
    const char *verified_copy;   /* where a signed script is run from, or NULL */
    struct verdict verdict;
};

/* What harden() has decided. Outside this folder it is only ever read. */
struct plan {
    struct request request;
    struct caller caller;
    struct spec spec; /* its process is superseded by `main` */
    struct launch_process main;
    struct syscall_plan syscalls;

    bool never_root;
    bool keeps_ceilings;    /* an update that fails halfway is undone */
    bool explains_failures; /* in a last line on stderr */
    bool logs_programs;
    const struct delegate *delegate; /* or NULL */
    bool inside_is_hidden; /* the delegate's processes, mounts and calls cannot be told apart */

    bool hardens_network;
    /* The workload's network namespace is apart from the one that the engine sees and wires. */
    bool sealed;
    bool closes_outside_sockets; /* even those that the host makes in a share after the start */
    const char *pod_network;     /* a sealed one to share, or NULL */
    struct egress_plan {
        bool wanted, from_host;
        const char *resolv_conf, *hosts; /* the host's paths of these files, or NULL */
    } egress;
    struct inbound_plan inbound;

    hook_list start_hooks;   /* prestart hooks that `start` runs */
    bool delegate_filters;   /* a delegate applies the allowlist */
    const char *wasm_engine; /* inside the sandbox, or NULL */

    bool root_replaced;
    const char *home, *user_name;
    const char *own_layer;
    strings claims;      /* scratch places on the own layer, which belong to the workload */
    strings disk_places; /* writable, and backed by disk */
    shared_folders swept;
    bool guards_git;
    strings repositories; /* host folders, within the swept ones, that may be git's */
    strings git_pins;     /* host paths of git's inputs, which the sandbox sees read-only */
    /* What no mount may touch; found when the first one is judged. */
    struct private_paths {
        strings folders, root_home, programs;
    } private_paths;
    struct engine_places {
        strings data;                              /* all that engines keep */
        strings volume_roots, containerd, kubelet; /* the roots of each layout */
        strings own;                               /* the folders of this container and its Pod */
    } engine_places;
    strings notices; /* lines for the workload's stderr at its start */
};

/* Proof that a plan has passed every step. Only harden() makes one, and launch() asks for one. */
struct hardened;

/* NULL for a refusal. *plan is set either way: its caller and verdict serve for the record. */
struct hardened *harden(const struct request *request, const struct plan **plan);
const struct plan *hardened_plan(const struct hardened *hardened);
/* For a launch that finds that the kernel cannot id-map the sandbox's files. */
int harden_share_host_uids(struct hardened *hardened, const char *why);
int harden_exec(const struct plan *sandbox, const struct process *asked, size_t preserved_fds,
                unsigned number, struct launch_process *out);
/* `limits` holds the sandbox's present ones and is brought up to date. */
int harden_update(const struct plan *sandbox, struct resources *resources,
                  uint64_t limits[LIMIT_COUNT], struct verdict *verdict);
/* The settings that put back those of `limits` which an update would change. */
struct resources harden_undo_update(const struct resources *update,
                                    const uint64_t limits[LIMIT_COUNT]);

/* Whether no process under this policy runs as root. It is known before any config is read. */
bool policy_forbids_root(const struct policy *policy);

enum rule_place {
    RULE_IN_ARGS,
    RULE_IN_CODE,
    RULE_IN_STDIN,
    RULE_IN_SYSCALL,
    RULE_IN_NETWORK,
};
extern const char *const rule_place_names[];
/* The sentence with which a rule that has matched ends the run, or NULL if it lets it go on. */
const char *rule_objection(const struct rule *rule, enum rule_place place, bool started);

/* Fills in the guards and the allowlist. */
int plan_syscalls(const struct policy *whole, struct syscall_plan *out);
/* The devices that every container has. */
device_list default_devices(void);
