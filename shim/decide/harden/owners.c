/* The uids that a workload has on the host, and the files that it is shown as the owner of. */
#include <stdlib.h>
#include <string.h>

#include "base/digest.h"
#include "decide/harden/steps.h"
#include "lib/spec/id_maps.h"

enum {
    /* Distributions and container managers hand out no ids from this range. */
    SPARE_UIDS_FROM = 0x70000000,
    SPARE_UIDS = 0x0fe00000,
    USUAL_UIDS = 0x10000,
};

/* The containers of one Pod share volumes and shared memory, so they get the same. */
static uint32_t first_spare_uid(const struct plan *plan)
{
    const char *name = plan->caller.pod_id ? plan->caller.pod_id : plan->request.id;
    const char *seed = arena_format("%s/%s", plan->request.host->state_root, name);
    uint64_t hash = strtoull(arena_copy(digest_of(seed, strlen(seed)).hex, 16), NULL, 16);
    return SPARE_UIDS_FROM + (uint32_t)(hash % SPARE_UIDS);
}

static bool caller_maps_ids(const struct plan *plan)
{
    EACH(mount, plan->spec.mounts)
        if (mount->idmap)
            return true;
    return plan->spec.namespaces[NS_USER].wanted;
}

void choose_own_uids(struct plan *plan)
{
    /* A delegate makes the workload's processes, and so chooses their uids. */
    if (plan->request.policy->delegate.path)
        return;
    struct own_uids *own = &plan->spec.own_uids;
    uint32_t uid = plan->main.process.user.uid;
    own->owner = first_spare_uid(plan);
    if (caller_maps_ids(plan) || (uid >= own->owner && uid <= own->owner + USUAL_UIDS))
        return;
    /* Under an engine, an exec may come as any user. */
    if (plan->caller.engine != ENGINE_SANDBOX)
        own->map = id_maps_swap(1, own->owner + 1, USUAL_UIDS - 1);
    if (!own->map.count || uid >= USUAL_UIDS)
        own->map = id_maps_chain(own->map, id_maps_swap(uid, own->owner + USUAL_UIDS, 1));
}

static int id_on_host(id_mappings mappings, uint32_t id, bool forbid_root, uint32_t *out)
{
    EACH(range, mappings)
        if (forbid_root && range->outside == 0)
            return fail("refused: the user namespace maps an id to the host's root");
    return id_maps_find(mappings, id, out) ? 0
                                           : fail("the user namespace does not map the id %u", id);
}

int find_host_ids(const struct plan *plan, struct launch_process *run)
{
    bool forbid_root = plan->request.policy->harden;
    if (id_on_host(plan->spec.maps.uids, run->process.user.uid, forbid_root, &run->host_uid) < 0)
        return -1;
    id_maps_find(plan->spec.own_uids.map, run->host_uid, &run->host_uid);
    return id_on_host(plan->spec.maps.gids, run->process.user.gid, forbid_root, &run->host_gid);
}

bool show_as_owner(const struct plan *plan, struct mount *mount, const struct file_facts *file)
{
    const struct user *user = &plan->main.process.user;
    if (!plan->root_replaced || plan->spec.namespaces[NS_USER].wanted || mount->idmap ||
        file->uid == user->uid)
        return false;
    /* A group that it is in already, such as a Pod's fsGroup, keeps its id. */
    uint32_t gid = user->gid;
    EACH(group, user->groups)
        gid = *group == file->gid ? *group : gid;
    mount->idmap = mount->idmap_optional = true;
    mount->idmap_tree = mount->recursive;
    mount->maps =
        (struct id_maps){id_maps_swap(file->uid, user->uid, 1), id_maps_swap(file->gid, gid, 1)};
    return true;
}

void lend_owner(struct plan *plan, struct mount *mount, const struct file_facts *file)
{
    /* In a folder like /tmp everyone has access already, and the owner's would reach too far. */
    bool public = S_ISDIR(file->mode) && (file->mode & S_ISVTX) && (file->mode & S_IWOTH);
    bool readable = !S_ISDIR(file->mode) && mount_is_readonly(mount) && (file->mode & S_IROTH);
    uint32_t gid;
    if (public || readable || !show_as_owner(plan, mount, file))
        return;
    id_maps_find(mount->maps.gids, file->gid, &gid);
    CHANGE_MOUNT(plan, mount->destination, arena_format("owned by %u:%u", file->uid, file->gid),
                 arena_format("seen as %u:%u", plan->main.process.user.uid, gid),
                 "root could have used it, and host files are never chowned");
}
