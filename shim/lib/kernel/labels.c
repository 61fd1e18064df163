#include "lib/kernel/labels.h"

#include <unistd.h>

#include "base/fd.h"
#include "lib/kernel/namespaces.h"

/* Only a clear "no" counts, so that a failed look cannot drop a label. */
static bool apparmor_is_enabled(void)
{
    const char *setting = read_file_text(AT_FDCWD, "/sys/module/apparmor/parameters/enabled", 16);
    return setting ? setting[0] != 'N' : errno != ENOENT;
}

bool selinux_is_enabled(void)
{
    return access("/sys/fs/selinux/enforce", F_OK) == 0 || errno != ENOENT;
}

struct labels labels_for(const struct process *process)
{
    const char *apparmor = process->apparmor_profile;
    const char *selinux = process->selinux_label;
    return (struct labels){
        apparmor && *apparmor && apparmor_is_enabled() ? apparmor : NULL,
        selinux && *selinux && selinux_is_enabled() ? selinux : NULL,
    };
}

int labels_apply(int proc, struct labels labels)
{
    if (labels.apparmor && proc_write(proc, "thread-self/attr/apparmor/exec",
                                      arena_format("exec %s", labels.apparmor)) < 0)
        return fail_within("apply the AppArmor profile");
    if (labels.selinux && proc_write(proc, "thread-self/attr/exec", labels.selinux) < 0)
        return fail_within("apply the SELinux label");
    return 0;
}
