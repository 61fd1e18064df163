#include "lib/cgroup/configure.h"

#include <stdlib.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/path.h"
#include "lib/cgroup/folders.h"
#include "lib/cgroup/systemd.h"

int configure_plan(const struct cgroups *cgroups, const struct resources *limits, bool fresh,
                   settings *out)
{
    return (folders_are_v2(cgroups) ? settings_for_v2 : settings_for_v1)(limits, fresh, out);
}

static strings controllers_not_in(const char *folder, const char *file, strings names)
{
    struct folder_text content;
    const char *listed = folder_read(folder, file, &content);
    strings missing = {0};
    EACH(name, names)
        if (!controllers_include(listed, *name))
            strings_add(&missing, *name);
    return missing;
}

/* One that the hierarchy lacks is passed over; the setting that needs it then fails. */
static int hand_down(const char *folder, strings wanted)
{
    strings missing = controllers_not_in(folder, "cgroup.subtree_control", wanted);
    if (!missing.count)
        return 0;
    const char *parent = path_parent(folder);
    strings absent = controllers_not_in(folder, "cgroup.controllers", missing);
    if (absent.count && folder_has(parent, "cgroup.controllers")) {
        if (hand_down(parent, absent) < 0)
            return -1;
        absent = controllers_not_in(folder, "cgroup.controllers", missing);
    }
    /* In one write: cpu or pids alone would turn a group that holds processes into a threaded one.
     */
    AUTO_BUFFER struct buffer request = {0};
    EACH(name, missing)
        if (!strings_contain(absent, *name))
            buffer_format(&request, "+%s ", *name);
    if (!request.size || folder_write(folder, "cgroup.subtree_control", request.data) == 0)
        return 0;
    if (errno == EACCES && geteuid() != 0)
        return 0; /* it was not delegated to this user */
    if (errno == EBUSY)
        return fail("cannot apply limits under the cgroup %s, because it holds processes; move "
                    "them to a group below it",
                    folder);
    return fail_within("cannot enable cgroup controllers");
}

int configure_controllers(const struct cgroups *cgroups, settings list)
{
    if (!folders_are_v2(cgroups))
        return 0;
    strings wanted = STRINGS("memory", "pids"); /* for their counters, even with no limit */
    EACH(setting, list) {
        const char *controller = setting_controller(setting);
        if (!strings_contain(wanted, controller))
            strings_add(&wanted, controller);
    }
    return hand_down(path_parent(cgroups->unified), wanted);
}

static bool is_needed(const struct setting *setting)
{
    struct sysinfo host;
    /* Some distributions give users only memory and pids. That is still better than no cgroup. */
    if (geteuid() != 0 && TEXT_IS_ONE_OF(setting_controller(setting), "cpu", "io"))
        return false;
    if (setting->need == SETTING_REQUIRED_WITH_SWAP)
        return sysinfo(&host) < 0 || host.totalswap;
    return setting->need == SETTING_REQUIRED;
}

static int write_one(const char *folder, const struct setting *setting)
{
    if (folder_write(folder, setting->file, setting->value) == 0)
        return 0;
    if (errno != ENOENT && errno != EOPNOTSUPP)
        return fail_within("cannot apply a limit");
    if (setting->other_file && folder_has(folder, setting->other_file))
        return folder_write(folder, setting->other_file, setting->other_value);
    if (!is_needed(setting))
        return 0;
    errno = ENOENT;
    return fail("cannot apply the limit %s: this host's cgroups do not offer it", setting->file);
}

/* A wrapper gets the settings too, since it is what competes with the sandbox's neighbours. A
 * scope gets them from systemd. */
static int apply(const struct cgroups *cgroups, const struct setting *setting)
{
    const char *folder = folder_of(cgroups, setting_controller(setting));
    if (write_one(folder, setting) < 0)
        return -1;
    return folder && cgroups->wrapped && !cgroups->unit ? write_one(path_parent(folder), setting)
                                                        : 0;
}

/* v1 refuses a CPU quota above an ancestor's, as under a small Pod. That one then binds. */
static bool is_bound_from_above(const struct cgroups *cgroups, const struct setting *setting)
{
    const char *own = folder_v1(cgroups, "cpu");
    if (!own || !text_equal(setting->file, "cpu.cfs_quota_us"))
        return false;
    double share =
        strtod(setting->value, NULL) / (double)folder_number(own, "cpu.cfs_period_us", NULL);
    for (const char *above = path_parent(own); folder_has(above, setting->file);
         above = path_parent(above)) {
        int64_t quota = (int64_t)folder_number(above, setting->file, NULL);
        if (quota > 0 &&
            (double)quota / (double)folder_number(above, "cpu.cfs_period_us", NULL) <= share)
            return folder_write(own, setting->file, "-1") == 0;
    }
    return false;
}

/*
 * Some files bound each other: memory and memory plus swap, period and quota, quota and burst.
 * Which must go first depends on the old values, so one that is refused gets a second turn.
 */
int configure_files(const struct cgroups *cgroups, settings list)
{
    settings refused = {0};
    EACH(setting, list) {
        if (apply(cgroups, setting) == 0)
            continue;
        if (errno != EINVAL)
            return -1;
        *LIST_ADD(&refused) = *setting;
    }
    EACH(setting, refused)
        if (!is_bound_from_above(cgroups, setting) && apply(cgroups, setting) < 0)
            return -1;
    return 0;
}

/* v2 and systemd take quota and period together, so the one that is not given is read. */
static void complete_bandwidth(const struct cgroups *cgroups, struct cpu_resources *cpu)
{
    if (!cpu->quota == !cpu->period)
        return;
    bool v2 = folders_are_v2(cgroups);
    const char *folder = folder_of(cgroups, "cpu");
    struct folder_text content;
    if (!cpu->quota) {
        cpu->quota = (int64_t)folder_number(folder, v2 ? "cpu.max" : "cpu.cfs_quota_us", NULL);
    } else if (v2) {
        const char *line = folder_read(folder, "cpu.max", &content);
        cpu->period = strtoull(line + strcspn(line, " "), NULL, 10);
    } else {
        cpu->period = folder_number(folder, "cpu.cfs_period_us", NULL);
    }
}

int cgroup_update(const struct cgroups *cgroups, const struct resources *limits)
{
    if (!cgroup_exists(cgroups))
        return 0;
    struct resources whole = *limits;
    settings list = {0};
    complete_bandwidth(cgroups, &whole.cpu);
    if (configure_plan(cgroups, &whole, false, &list) < 0 ||
        (cgroups->unit && systemd_update_scope(cgroups, list) < 0) ||
        configure_controllers(cgroups, list) < 0)
        return -1;
    return configure_files(cgroups, list);
}
