#include "commands/sandbox/apparmor.h"

#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/places.h"
#include "base/text.h"

#define RESTRICTION "/proc/sys/kernel/apparmor_restrict_unprivileged_userns"

void apparmor_enter_profile(const char *const *argv)
{
    AUTO_BUFFER struct buffer setting = {0};
    if (geteuid() == 0 || read_file(AT_FDCWD, RESTRICTION, 16, &setting) < 0 ||
        setting.data[0] != '1')
        return;
    const char *folder = path_parent(binary_path());
    /* If there is no such copy, the launch fails and says what to do. */
    if (text_equal(path_name(folder), "bin"))
        execv(path_from(path_parent(folder), "libexec/agentsbx/rootless"), (char *const *)argv);
}
