/* Making, joining and removing groups. */
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "lib/cgroup/configure.h"
#include "lib/cgroup/folders.h"
#include "lib/cgroup/systemd.h"

/* A v1 cpuset admits no process until it has CPUs and memory nodes, nor does one below it. */
static int inherit_cpuset(const char *folder, const char *file, struct folder_text *value)
{
    if (!*folder_read(folder, file, value))
        return fail("cannot read %s in the cgroup %s", file, folder);
    if (!text_equal(value->text, "\n"))
        return 0;
    return inherit_cpuset(path_parent(folder), file, value) < 0
               ? -1
               : folder_write(folder, file, value->text);
}

/* Clears *fresh if the folder was there already. */
static int make_folder(const char *folder, bool *fresh)
{
    if (mkdir(folder, 0755) == 0)
        return 0;
    if (errno == EEXIST)
        *fresh = false;
    else if (errno != ENOENT || make_folders(folder, 0755) < 0)
        return fail_errno("make the cgroup %s", folder);
    return 0;
}

static int make_v1_folders(const struct cgroups *cgroups, bool *fresh)
{
    EACH(folder, cgroups->v1)
        if (make_folder(folder->path, fresh) < 0)
            return -1;
    const char *cpuset = folder_v1(cgroups, "cpuset");
    struct folder_text value;
    if (cpuset && (inherit_cpuset(cpuset, "cpuset.cpus", &value) < 0 ||
                   inherit_cpuset(cpuset, "cpuset.mems", &value) < 0))
        return -1;
    return 0;
}

static int open_birthplace(const char *unified, int *born_in)
{
    *born_in = open(unified, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return *born_in < 0 ? fail_errno("open the cgroup %s", unified) : 0;
}

int cgroup_before_fork(struct cgroups *cgroups, const struct resources *limits, int *born_in)
{
    cgroups->limits = limits;
    *born_in = -1;
    /* systemd makes a scope only around a process that exists. */
    if (!cgroups->unified || cgroups->unit)
        return 0;
    settings list = {0};
    bool fresh = true;
    /* Enabling a controller once the child is inside would move it, under the global lock. */
    if (configure_plan(cgroups, limits, true, &list) < 0 ||
        make_folder(cgroups->unified, &fresh) < 0 || configure_controllers(cgroups, list) < 0)
        return -1;
    return open_birthplace(cgroups->unified, born_in);
}

static int enter_scope(const struct cgroups *cgroups, const struct resources *limits, pid_t child)
{
    settings list = {0};
    if (configure_plan(cgroups, limits, true, &list) < 0 ||
        systemd_start_scope(cgroups, list, child) < 0)
        return -1;
    if (!cgroups->unified)
        return 0;
    if (mkdir(cgroups->unified, 0755) < 0)
        return fail_errno("make the cgroup %s", cgroups->unified);
    if (folder_write(cgroups->unified, "cgroup.procs", arena_format("%d", child)) < 0)
        return -1;
    return configure_controllers(cgroups, list);
}

int cgroup_after_fork(const struct cgroups *cgroups, const struct resources *limits, pid_t child)
{
    if (!cgroup_exists(cgroups))
        return 0;
    settings list = {0};
    bool fresh = true;
    if ((cgroups->unit && enter_scope(cgroups, limits, child) < 0) ||
        make_v1_folders(cgroups, &fresh) < 0 || configure_plan(cgroups, limits, fresh, &list) < 0 ||
        configure_files(cgroups, list) < 0)
        return -1;
    return devices_restrict(cgroups, limits->devices);
}

/* Moving a process, or a thread by its id, takes a global lock that first waits for an RCU grace
 * period. A thread that moves itself, as "0", does not. */
static int join_folder(const char *folder)
{
    return folder_write(folder, "tasks", "0") < 0 ? fail_within("join a cgroup") : 0;
}

int cgroup_join(const struct cgroups *cgroups)
{
    /* This one first, so that a process is never in a folder where cgroup_remove cannot see it. */
    const char *first = cgroups->unified ? NULL : folder_of_members(cgroups);
    if (first && join_folder(first) < 0)
        return -1;
    EACH(folder, cgroups->v1)
        if (folder->path != first && join_folder(folder->path) < 0)
            return -1;
    return 0;
}

static bool needs_child(const struct cgroups *parent, const struct cgroup_folder *folder)
{
    return folder->path == folder_of_members(parent) ||
           controllers_include(folder->controllers, "freezer") ||
           controllers_include(folder->controllers, "cpuacct");
}

/* The folders that `child` does not share with `parent`. */
static strings own_folders(const struct cgroups *parent, const struct cgroups *child)
{
    strings own = {0};
    if (child->unified && !text_equal(child->unified, parent->unified))
        strings_add(&own, child->unified);
    for (size_t i = 0; i < child->v1.count; i++)
        if (i >= parent->v1.count || !text_equal(child->v1.items[i].path, parent->v1.items[i].path))
            strings_add(&own, child->v1.items[i].path);
    return own;
}

int cgroup_make_child(const struct cgroups *parent, const char *name, struct cgroups *out,
                      int *born_in)
{
    *out = (struct cgroups){0};
    *born_in = -1;
    if (!cgroup_exists(parent))
        return 0;
    if (!*name || *name == '.' || strchr(name, '/'))
        return fail("\"%s\" cannot name a cgroup", name);
    struct cgroups child = {.is_child = true};
    if (parent->unified)
        child.unified = path_from(parent->unified, name);
    EACH(folder, parent->v1)
        *LIST_ADD(&child.v1) = (struct cgroup_folder){
            folder->controllers,
            needs_child(parent, folder) ? path_from(folder->path, name) : folder->path};
    strings folders = own_folders(parent, &child);
    int result = 0;
    /* An empty one of that name is a leftover, with counters that are not ours. */
    EACH(folder, folders)
        if (result == 0 && mkdir(*folder, 0755) < 0 &&
            (errno != EEXIST || rmdir(*folder) < 0 || mkdir(*folder, 0755) < 0))
            result = fail_errno("make the cgroup %s", *folder);
    if (result < 0 || (child.unified && open_birthplace(child.unified, born_in) < 0)) {
        cgroup_remove_child(parent, &child);
        return -1;
    }
    *out = child;
    return 0;
}

void cgroup_remove_child(const struct cgroups *parent, const struct cgroups *child)
{
    struct arena_mark mark = arena_mark();
    strings folders = own_folders(parent, child);
    EACH(folder, folders)
        rmdir(*folder);
    arena_release(mark);
}

static int remove_folder(const char *folder, void *unused)
{
    (void)unused;
    return rmdir(folder) < 0 && errno != ENOENT ? fail_errno("remove the cgroup %s", folder) : 0;
}

static int remove_when_empty(const struct cgroups *cgroups, const char *folder)
{
    if (rmdir(folder) == 0 || errno == ENOENT)
        return 0;
    for (uint64_t waited = 0; folder_walk(folder, remove_folder, NULL) < 0;)
        if (errno != EBUSY || cgroup_signal(cgroups, SIGKILL, 0) < 0 || !wait_a_little(&waited))
            return -1;
    return 0;
}

int cgroup_remove(const struct cgroups *cgroups)
{
    if (cgroups->is_child)
        return fail("an exec's cgroup is removed with its parent");
    strings folders = own_folders(&(struct cgroups){0}, cgroups);
    int result = 0;
    EACH(folder, folders)
        if (remove_when_empty(cgroups, *folder) < 0)
            return -1;
    if (cgroups->unit)
        result = systemd_stop_scope(cgroups);
    EACH(folder, folders)
        if (cgroups->wrapped && remove_when_empty(cgroups, path_parent(*folder)) < 0)
            return -1;
    return result;
}
