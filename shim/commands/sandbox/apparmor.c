#include "commands/sandbox/apparmor.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/places.h"
#include "base/text.h"

#define RESTRICTION "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"

void apparmor_enter_profile(const char *const *argv)
{
    const char *setting = geteuid() == 0 ? NULL : read_file_text(AT_FDCWD, RESTRICTION, 16);
    if (!setting || setting[0] != '1')
        return;
    const char *folder = path_parent(binary_path());
    /* If there is no such copy, the launch fails and says what to do. */
    if (text_equal(path_name(folder), "bin"))
        execv(path_from(path_parent(folder), "libexec/agentsbx/rootless"), (char *const *)argv);
}
