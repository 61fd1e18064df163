/*
 * A sandbox's control groups: v1, hybrid or v2, made directly or through systemd.
 *
 *   parent:  cgroup_locate, (record the result), cgroup_before_fork, fork, cgroup_after_fork
 *   child:   wait for the parent, then cgroup_join
 */
#pragma once

#include <sys/types.h>

#include "lib/spec/resources.h"

/* One folder in one v1 hierarchy. */
struct cgroup_folder {
    const char *controllers; /* as mounted: "cpu,cpuacct", "name=systemd" */
    const char *path;        /* on the host: /sys/fs/cgroup/cpu,cpuacct/docker/ID */
};
typedef LIST(struct cgroup_folder) cgroup_folders;

/* All zeros is "no cgroup": every function below then does nothing and succeeds. */
struct cgroups {
    cgroup_folders v1;   /* empty on a v2 host */
    const char *unified; /* the v2 folder on a v2 or hybrid host, or NULL */
    const char *unit;    /* the systemd scope, or NULL */
    const char *slice;
    bool wrapped;  /* each folder's parent belongs to this sandbox too, and goes with it */
    bool is_child; /* made by cgroup_make_child */

    /* For /sys/fs/cgroup inside, and not recorded: the hierarchies in which programs look for
     * their limits but the sandbox has no group, by their controllers ("" for v2), and the limits.
     */
    strings absent;
    const struct resources *limits;
};

enum cgroup_driver {
    CGROUP_FILES,
    CGROUP_SYSTEMD,
    /* No engine chose a place. Only the hierarchies that limits and accounting need are used. A
     * user without root gets a delegated folder if there is one. If not, cgroup_locate first moves
     * the caller to a scope of the user's systemd; without that there is no cgroup. */
    CGROUP_STANDALONE,
};

/*
 * Works out the folders and makes none. `path` is linux.cgroupsPath, or NULL. A group that is in
 * use is refused here, and `out` is then "no cgroup", so that cleaning up harms nobody.
 */
int cgroup_locate(enum cgroup_driver driver, const char *path, const char *id, struct cgroups *out);
bool cgroup_exists(const struct cgroups *cgroups); /* false for "no cgroup" */
void cgroups_write(struct json_writer *writer, const char *key, const struct cgroups *cgroups);
json_reader cgroups_read;

/* Does what cannot wait for the fork. *born_in is for process_fork, or -1. */
int cgroup_before_fork(struct cgroups *cgroups, const struct resources *limits, int *born_in);
/* Does the rest, while the child makes its namespaces. */
int cgroup_after_fork(const struct cgroups *cgroups, const struct resources *limits, pid_t child);
/* Moves the caller, which has one thread, into the v1 folders. */
int cgroup_join(const struct cgroups *cgroups);
/* Changes the limits that are set, and leaves the others. Device rules never change. */
int cgroup_update(const struct cgroups *cgroups, const struct resources *limits);

/*
 * Makes a group within `parent` for one exec and its descendants. They count against the parent's
 * limits, and can be signalled and measured on their own. Where a hierarchy needs no child folder,
 * `out` names the parent's, so cgroup_join(out) joins everything; cgroup_remove_child removes only
 * what was made, and leaves a group that still holds processes to cgroup_remove. Its memory figures
 * and refused forks are the parent's.
 */
int cgroup_make_child(const struct cgroups *parent, const char *name, struct cgroups *out,
                      int *born_in);
void cgroup_remove_child(const struct cgroups *parent, const struct cgroups *child);

typedef LIST(pid_t) pid_list;
/* Child groups included. A group that is gone is empty. */
int cgroup_pids(const struct cgroups *cgroups, pid_list *out);
/* Signals every process but `spare` (or 0), never a reused pid. SIGKILL outruns a fork bomb, and
 * thaws the group; on v1, the child of a frozen group dies once that thaws. Does not wait for them
 * to exit. */
int cgroup_signal(const struct cgroups *cgroups, int signal, pid_t spare);
int cgroup_freeze(const struct cgroups *cgroups, bool frozen); /* returns once it is so */
bool cgroup_is_frozen(const struct cgroups *cgroups);

/* Each is 0 where the kernel does not tell. */
uint64_t cgroup_cpu_ns(const struct cgroups *cgroups);
/* The same in two steps, for a process that will lose sight of the folders. Opening may give -1. */
int cgroup_cpu_open(const struct cgroups *cgroups);
uint64_t cgroup_cpu_read_ns(int counter);
uint64_t cgroup_memory_peak(const struct cgroups *cgroups);
uint64_t cgroup_oom_kills(const struct cgroups *cgroups);
uint64_t cgroup_refused_forks(const struct cgroups *cgroups);
uint64_t cgroup_task_count(const struct cgroups *cgroups);
/* The members of `data` in runc's `events --stats`. */
void cgroup_write_stats(struct json_writer *writer, const struct cgroups *cgroups);

/* Kills what is left, and removes the folders and the unit. Safe to repeat, and when half made. */
int cgroup_remove(const struct cgroups *cgroups);
