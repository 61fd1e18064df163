/* /sys/fs/cgroup: the sandbox's own groups and no others. The JVM and Go read their limits here. */
#include <linux/mount.h>
#include <string.h>
#include <unistd.h>

#include "base/fd.h"
#include "lib/cgroup/folders.h"
#include "lib/cgroup/settings.h"
#include "lib/kernel/image.h"
#include "lib/kernel/rootfs.h"

static int clone_group(const char *path, struct mount_flags flags)
{
    AUTO_CLOSE int tree = mount_clone(AT_FDCWD, path, false);
    if (tree < 0 || mount_set_flags(tree, flags, false) < 0 ||
        mount_set_propagation(tree, MS_PRIVATE) < 0)
        return -1;
    return take_fd(&tree);
}

static int write_limits(int folder, const char *controllers, const struct resources *limits)
{
    /* Readers give up if these are missing, so they are there and say "no limit". */
    static const struct setting companions[] = {
        {.file = "memory.high", .value = "max"},
        {.file = "memory.soft_limit_in_bytes", .value = "9223372036854771712"},
        {.file = "cgroup.controllers", .value = "cpu memory pids"},
    };
    settings list = {0};
    if ((*controllers ? settings_for_v1 : settings_for_v2)(limits, false, &list) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(companions); i++)
        *LIST_ADD(&list) = companions[i];
    EACH(setting, list) {
        if (*controllers && !controllers_include(controllers, setting_controller(setting)))
            continue;
        AUTO_CLOSE int file =
            openat(folder, setting->file, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
        const char *line = arena_format("%s\n", setting->value);
        if (file < 0 || write_all(file, line, strlen(line)) < 0)
            return fail_errno("write %s", setting->file);
    }
    return 0;
}

/*
 * Where the sandbox has no group, plain files state its limits. Programs find them by a cgroup
 * filesystem in the list of mounts, so one lies beneath. That shows the caller's groups, which is
 * why it is covered whole.
 */
static int mount_stand_in(const char *controllers, const struct resources *limits,
                          struct mount_flags flags, int target)
{
    AUTO_CLOSE int cover = mount_new("tmpfs", "tmpfs", STRINGS("mode=755"), 0);
    if (cover < 0 || write_limits(cover, controllers, limits) < 0 ||
        mount_set_flags(cover, flags, false) < 0)
        return -1;
    AUTO_CLOSE int real = mount_new(*controllers ? "cgroup" : "cgroup2", "cgroup",
                                    strings_split(controllers, ","), flags.set);
    if (real >= 0 && mount_attach(real, target) < 0)
        return -1;
    return mount_attach(cover, real >= 0 ? real : target);
}

static int make_hierarchy_folder(int top, const char *controllers)
{
    const char *named = text_after(controllers, "name=");
    const char *name = named ? named : controllers;
    strings several = strchr(name, ',') ? strings_split(name, ",") : (strings){0};
    EACH(controller, several)
        if (symlinkat(name, top, *controller) < 0)
            return fail_errno("link %s", *controller);
    int folder = mkdirat(top, name, 0755) < 0 ? -1 : image_open(top, name, O_PATH);
    return folder < 0 ? fail_errno("make %s", name) : folder;
}

static int mount_v1(const struct cgroups *cgroups, struct mount_flags flags, int target)
{
    /* All are taken first, as the target may be the very folder that they lie in. */
    int *trees = arena_alloc(cgroups->v1.count, sizeof *trees);
    for (size_t i = 0; i < cgroups->v1.count; i++)
        if ((trees[i] = clone_group(cgroups->v1.items[i].path, flags)) < 0)
            return -1;
    AUTO_CLOSE int top = mount_new("tmpfs", "tmpfs", STRINGS("mode=755"), 0);
    if (top < 0 || mount_attach(top, target) < 0)
        return -1;
    for (size_t i = 0; i < cgroups->v1.count; i++) {
        AUTO_CLOSE int tree = trees[i];
        AUTO_CLOSE int folder = make_hierarchy_folder(top, cgroups->v1.items[i].controllers);
        if (folder < 0 || mount_attach(tree, folder) < 0)
            return -1;
    }
    EACH(controllers, cgroups->absent) {
        AUTO_CLOSE int folder = make_hierarchy_folder(top, *controllers);
        if (folder < 0 || mount_stand_in(*controllers, cgroups->limits, flags, folder) < 0)
            return -1;
    }
    return mount_set_flags(top, flags, false);
}

int rootfs_mount_cgroups(const struct cgroups *cgroups, struct mount_flags flags, int target)
{
    if (strings_contain(cgroups->absent, ""))
        return mount_stand_in("", cgroups->limits, flags, target);
    if (cgroups->v1.count || cgroups->absent.count)
        return mount_v1(cgroups, flags, target);
    AUTO_CLOSE int tree = cgroups->unified ? clone_group(cgroups->unified, flags) : -1;
    return !cgroups->unified ? 0 : tree < 0 ? -1 : mount_attach(tree, target);
}
