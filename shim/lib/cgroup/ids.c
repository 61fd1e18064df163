#include "lib/cgroup/ids.h"

#include <sys/stat.h>

#include "lib/cgroup/folders.h"

static int add_id(const char *folder, void *ids)
{
    struct stat group;
    if (stat(folder, &group) == 0)
        *LIST_ADD((cgroup_id_list *)ids) = group.st_ino;
    return 0;
}

cgroup_id_list cgroup_ids(const struct cgroups *cgroups)
{
    cgroup_id_list ids = {0};
    if (cgroups->unified)
        folder_walk(cgroups->unified, add_id, &ids);
    return ids;
}
