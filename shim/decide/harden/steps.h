/* The steps of hardening, and what they share. Private to this folder. */
#pragma once

#include "decide/harden/harden.h"
#include "decide/harden/mount_index.h"

typedef int harden_step(struct plan *plan);

harden_step identify_caller, harden_namespaces, harden_hooks, harden_sysctls, harden_user,
    harden_root, harden_mounts, add_scratch, add_identity_files, add_code_mounts, open_top,
    harden_kernel_views, harden_devices, harden_syscalls, harden_resources, harden_main_process,
    check_delegate;

void note_change(struct verdict *verdict, const char *field, const char *from, const char *to,
                 const char *why);
#define CHANGE(plan, ...) note_change(&(plan)->main.verdict, __VA_ARGS__)
#define CHANGE_MOUNT(plan, path, ...) CHANGE(plan, arena_format("mounts[%s]", path), __VA_ARGS__)

/* An annotation agentsbx.NAME or, failing that, the variable. */
const char *caller_setting(pairs annotations, strings env, const char *name, const char *variable);
const struct json *parse_or_null(const char *text);
/* One of the files that Docker keeps beside a container's own, or NULL. */
const struct json *docker_file(const struct plan *plan, const char *name);

/* Replaces root, and says whether it did. */
bool choose_user(const struct policy *policy, struct user *user, struct verdict *verdict);
void choose_own_uids(struct plan *plan);
int find_host_ids(const struct plan *plan, struct launch_process *run);
/* NULL unless it is a plain name. */
const char *own_hostname(const struct plan *plan);
/* The home that the image's /etc/passwd gives the user, or NULL. */
const char *image_home(const struct plan *plan, uint32_t uid);

/* Chooses the limits that each process has for itself, and sets its rlimits. */
int limit_process(const struct plan *plan, pairs annotations, bool is_exec,
                  struct launch_process *run);

bool needs_signature(const struct plan *plan, const struct launch_process *run);
int require_signed_code(struct launch_process *run);
int run_module_on_engine(const struct plan *plan, struct launch_process *run);

enum source_kind {
    SOURCE_HOST,    /* a folder or file of the host's */
    SOURCE_ALLOWED, /* one that the policy lists */
    SOURCE_VOLUME,  /* a volume in the engine's data */
    SOURCE_ENGINE,  /* a file that the engine made for this container */
    SOURCE_POD,     /* a volume of this Pod */
};

struct source {
    struct file_facts file;
    enum source_kind kind;
    struct folder_facts contents;
    strings hidden; /* key folders, relative to it */
};

/* Refuses a bind mount that would hand the workload something of the host's. */
int judge_source(struct plan *plan, const struct mount *mount, struct source *out);
int judge_rootfs(struct plan *plan, const struct file_facts *root);
/* Adds the path with its links resolved and, if it is a bind mount, the path it is bound from. */
void add_with_origin(const struct host *host, strings *paths, const char *path);

/* engines.c. Paths have their links resolved. */
extern const char *const engine_folders[];
enum source_kind engine_kind_of(struct plan *plan, const char *path);
/* The folders of engine data that `path` must stay clear of. */
strings engine_data_apart_from(struct plan *plan, const char *path);
/* Whether the engine made it to show a part of a volume. */
bool is_sub_path(struct plan *plan, const char *path);
bool is_own_staged_disk(struct plan *plan, const struct file_facts *file, const char *origin);

/* credentials.c */
extern const char *const key_folders[];
/* The name of the real key folder that the path is or lies in, or NULL. */
const char *key_folder_around(const struct host *host, const char *path);
strings key_folders_at_top(const struct host *host, const char *folder); /* by name alone */
strings choose_hidden(const struct plan *plan, const char *share,
                      const struct folder_facts *contents);
void hide_key_folders(struct plan *plan, struct mount_index *kept, const struct mount *share,
                      strings hidden);
bool holds_identity_token(const struct plan *plan, const struct mount *mount);

/* pins.c */
void freeze_mount(struct plan *plan, struct mount *mount, const char *why);
/* For a mount whose source is itself a file that must not change. */
void freeze_if_guarded(struct plan *plan, struct mount *mount, const struct source *source);
void pin_protected(struct plan *plan, struct mount_index *kept, const struct mount *share);
void pin_privileged(struct plan *plan, struct mount_index *kept, const struct mount *share,
                    strings paths);
/* Call it once all the caller's mounts are kept, as one repository can use files of several. */
void pin_git(struct plan *plan, struct mount_index *kept);

/* Whether it can never be a scratch place. */
bool is_system_folder(const char *path);
bool mount_is_readonly(const struct mount *mount);
/* The last of the caller's mounts at or above `path`, or NULL. */
struct mount *mount_covering(const struct plan *plan, const char *path);
/* Where a path leads once the image's links are followed. The launch then follows none. */
const char *real_destination(const struct plan *plan, const char *path);
struct mount tmpfs_mount(const char *destination, strings options);
/* Where the workload has replaced root, has the mount show it as the file's owner. Says if it did.
 */
bool show_as_owner(const struct plan *plan, struct mount *mount, const struct file_facts *file);
/* The same for a file of the host's, unless the workload has no need of it. */
void lend_owner(struct plan *plan, struct mount *mount, const struct file_facts *file);
