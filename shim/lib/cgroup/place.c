#include "lib/cgroup/place.h"

#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/path.h"
#include "lib/cgroup/folders.h"
#include "lib/cgroup/systemd.h"

enum {
    MAX_PATH_BYTES = 2048
};

/*
 * On a reload, systemd rewrites a scope's own files and switches off the controllers that it does
 * not need. It can do neither to a group one level further down, so the processes go there.
 */
#define INNER_GROUP "container"
#define CALLER_GROUP "caller"

static int check_path(const char *path)
{
    if (strlen(path) > MAX_PATH_BYTES)
        return fail("the cgroups path is longer than %d bytes", MAX_PATH_BYTES);
    if (strchr(path, '\n'))
        return fail("the cgroups path holds a line break");
    if (strings_contain(strings_split(path, "/"), ".."))
        return fail("the cgroups path \"%s\" must not hold \"..\"", path);
    if (text_equal(path_clean(path), "/"))
        return fail("the cgroups path \"%s\" names no group of its own", path);
    return 0;
}

static bool is_unit_name(const char *name)
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                  "0123456789_.-\\";
    return !name[strspn(name, letters)] && name[0] != '.';
}

/* Dashes nest: a-b.slice is /a.slice/a-b.slice. NULL if it is no slice's name. */
static const char *slice_path(const char *slice)
{
    if (text_equal(slice, "-.slice"))
        return "";
    if (!is_unit_name(slice) || !text_ends_with(slice, ".slice") || slice[0] == '-' ||
        strstr(slice, "--") || text_ends_with(slice, "-.slice"))
        return NULL;
    const char *path = "";
    for (const char *dash = slice; (dash = strchr(dash + 1, '-'));)
        path = arena_format("%s/%.*s.slice", path, (int)(dash - slice), slice);
    return arena_format("%s/%s", path, slice);
}

/* Reads slice:prefix:name, and returns the scope's path. */
static const char *name_scope(const char *path, struct cgroups *out)
{
    char *name = arena_text(path);
    const char *slice = strsep(&name, ":");
    const char *prefix = strsep(&name, ":");
    if (name && *name && !text_ends_with(name, ".slice")) {
        out->slice = *slice ? slice : "system.slice";
        out->unit = arena_format("%s%s%s.scope", prefix, *prefix ? "-" : "", name);
        const char *parent = slice_path(out->slice);
        if (parent && is_unit_name(out->unit))
            return arena_format("%s/%s", parent, out->unit);
    }
    error_set(0, "with systemd, the cgroups path must be slice:prefix:name, not \"%s\"", path);
    return NULL;
}

/* Two state folders may hold the same id, and their sandboxes must not share a group. */
static const char *default_name(const char *id)
{
    unsigned unique;
    if (getrandom(&unique, sizeof unique, GRND_NONBLOCK) < 0)
        unique = (unsigned)getpid();
    char *name = arena_format("agentsbx-%.128s-%08x", id, unique);
    for (char *at = name; (at = strpbrk(at, "/:+"));)
        *at = '_';
    return name;
}

static const char *own_folder(const struct hierarchy *tree)
{
    /* A container may have only a part of the hierarchy mounted, so the path's start may be cut. */
    for (const char *rest = tree->own; rest && rest[1]; rest = strchr(rest + 1, '/'))
        if (folder_has(tree->mount, rest + 1))
            return arena_format("%s%s", tree->mount, rest);
    return tree->mount;
}

/* Where relative paths start. NULL if the caller is outside its own cgroup namespace. */
static const char *base_folder(const struct hierarchy *tree, bool v2)
{
    if (path_within(tree->own, "/.."))
        return NULL;
    const char *own = own_folder(tree);
    /* A v2 group that holds processes, as the caller's does, cannot hand controllers down. */
    return v2 && !text_equal(own, tree->mount) ? path_parent(own) : own;
}

static bool is_needed_standalone(const struct hierarchy *tree)
{
    static const char *const needed[] = {"cpu", "cpuacct", "memory", "pids", "freezer", "devices"};
    for (size_t i = 0; tree->controllers && i < COUNT_OF(needed); i++)
        if (controllers_include(tree->controllers, needed[i]))
            return true;
    return false;
}

static bool may_manage(const char *folder)
{
    return access(folder, W_OK) == 0 && access(path_from(folder, "cgroup.procs"), W_OK) == 0;
}

static bool is_delegated(const char *base, bool v2)
{
    if (!base || !may_manage(base))
        return false;
    if (!v2)
        return true;
    while (may_manage(path_parent(base)))
        base = path_parent(base);
    struct folder_text content;
    const char *given = folder_read(base, "cgroup.controllers", &content);
    return controllers_include(given, "memory") && controllers_include(given, "pids");
}

/* An engine may make the group beforehand. Anything in it is someone else's. */
static int check_unused(const char *folder)
{
    struct stat status;
    struct folder_text content;
    if (stat(folder, &status) < 0)
        return errno == ENOENT ? 0 : fail_errno("cannot use the cgroup %s", folder);
    if (!S_ISDIR(status.st_mode))
        return fail("%s is a file, not a cgroup", folder);
    if (*folder_read(folder, "cgroup.procs", &content) ||
        folder_number(folder, "cgroup.events", "populated"))
        return fail("the cgroup %s already holds processes", folder);
    if (status.st_nlink > 2)
        return fail("the cgroup %s already holds other cgroups", folder);
    if (folder_number(folder, "cgroup.freeze", NULL) ||
        folder_number(folder, "freezer.self_freezing", NULL))
        return fail("the cgroup %s is frozen", folder);
    return 0;
}

static int add_folder(const struct hierarchy *tree, const char *base, const char *path,
                      struct cgroups *out)
{
    if (!base)
        return fail("the caller's cgroup is outside its cgroup namespace; use an absolute path");
    const char *folder = arena_format("%s%s", base, path_clean(path));
    if (check_unused(folder) < 0)
        return -1;
    if (out->wrapped)
        folder = path_from(folder, INNER_GROUP);
    if (tree->controllers)
        *LIST_ADD(&out->v1) = (struct cgroup_folder){tree->controllers, folder};
    else
        out->unified = folder;
    return 0;
}

static bool is_v2(const struct cgroup_host *host)
{
    return host->trees.count == 1 && !host->trees.items[0].controllers;
}

/* Whether the group would lie directly in a slice, the root or the caller's included. */
static bool lies_in_slice(const char *path)
{
    const char *parent = path_parent(path_clean(path));
    return text_equal(parent, "/") || text_ends_with(parent, ".slice");
}

/* The path within each hierarchy, or NULL. */
static const char *choose_path(const struct cgroup_host *host, enum cgroup_driver driver,
                               const char *path, const char *id, struct cgroups *out)
{
    if (path && check_path(path) < 0)
        return NULL;
    if (driver != CGROUP_SYSTEMD) {
        path = path ? path : default_name(id);
        out->wrapped = host->runs_systemd && is_v2(host) && lies_in_slice(path);
        return path;
    }
    if (!host->is_root || !host->runs_systemd) {
        error_set(0, "the systemd cgroup driver needs root, and a host that runs systemd");
        return NULL;
    }
    out->wrapped = true;
    return name_scope(path ? path : arena_format("::%s", default_name(id)), out);
}

int place_groups(const struct cgroup_host *host, enum cgroup_driver driver, const char *path,
                 const char *id, struct cgroups *out)
{
    struct cgroups placed = {0};
    *out = placed;
    bool standalone = driver == CGROUP_STANDALONE;
    bool optional = standalone && !host->is_root;
    bool v2 = is_v2(host);
    path = choose_path(host, driver, path && *path ? path : NULL, id, &placed);
    if (!path)
        return -1;
    EACH(tree, host->trees) {
        if (standalone && !v2 && !is_needed_standalone(tree))
            continue;
        const char *base = path[0] == '/' ? tree->mount : base_folder(tree, v2);
        if (optional && !is_delegated(base, v2))
            return 0;
        if (add_folder(tree, base, path, &placed) < 0)
            return -1;
    }
    if (!cgroup_exists(&placed))
        return optional ? 0 : fail("no cgroup hierarchy is mounted, so no limit can be applied");
    *out = placed;
    return 0;
}

/*
 * A login session's cgroup is root's. The user's systemd can move this process to a scope that is
 * the user's, and it then steps down a level so that sandboxes can have groups beside it.
 */
static bool enter_user_scope(struct cgroup_host *host)
{
    static bool tried;
    if (tried || !is_v2(host))
        return false;
    tried = true;
    const char *unit = arena_format("%s.scope", default_name("sandbox"));
    host->trees = (hierarchies){0};
    if (systemd_enter_user_scope(unit) < 0 || hierarchies_find(&host->trees) < 0 || !is_v2(host))
        return false;
    struct hierarchy *tree = host->trees.items;
    const char *below = path_from(own_folder(tree), CALLER_GROUP);
    if (!text_ends_with(tree->own, unit) || mkdir(below, 0755) < 0 ||
        folder_write(below, "cgroup.procs", "0") < 0)
        return false;
    tree->own = path_from(tree->own, CALLER_GROUP);
    return true;
}

/* The JVM looks for no limit at all unless it finds cpuset too. */
static void note_absent(const struct cgroup_host *host, struct cgroups *cgroups)
{
    static const char *const read[] = {"cpu", "cpuacct", "cpuset", "memory"};
    if (is_v2(host) && !cgroups->unified)
        strings_add(&cgroups->absent, "");
    EACH(tree, host->trees)
        for (size_t i = 0; tree->controllers && i < COUNT_OF(read); i++)
            if (controllers_include(tree->controllers, read[i]) && !folder_v1(cgroups, read[i]) &&
                !strings_contain(cgroups->absent, tree->controllers))
                strings_add(&cgroups->absent, tree->controllers);
}

int cgroup_locate(enum cgroup_driver driver, const char *path, const char *id, struct cgroups *out)
{
    struct cgroup_host host = {
        .is_root = geteuid() == 0,
        .runs_systemd = access("/run/systemd/system", F_OK) == 0,
    };
    *out = (struct cgroups){0};
    if (hierarchies_find(&host.trees) < 0 || place_groups(&host, driver, path, id, out) < 0)
        return -1;
    if (!cgroup_exists(out) && enter_user_scope(&host) &&
        place_groups(&host, driver, path, id, out) < 0)
        return -1;
    if (driver == CGROUP_STANDALONE)
        note_absent(&host, out);
    return 0;
}
