/* The choice of backend, and the one that is agentsbx itself. */
#include "launch/backend.h"

#include "base/path.h"
#include "launch/delegate/delegate.h"
#include "launch/init/parent.h"
#include "lib/kernel/creds.h"

static int enter_root(const struct backend *backend, struct rootfs *rootfs, int network)
{
    (void)backend, (void)network;
    return rootfs_enter(rootfs);
}

/* From here on init can do less than the workload, and the workload cannot look inside it. */
static pid_t confine_init(const struct backend *backend, pid_t pid, bool has_own_users)
{
    const struct launch_process *main = &backend->plan->main;
    struct process own = main->process;
    /* Init stays out of the user namespace that only the workload joins. */
    own.user.uid = has_own_users ? main->host_uid : own.user.uid;
    return creds_assume(&own) < 0 || confine_load(&backend->own_filter) < 0 ? -1 : pid;
}

int backend_prepare(const struct plan *plan, const char *state_root, struct backend *out)
{
    if (plan->delegate)
        return delegate_prepare(plan, state_root, out);
    *out = (struct backend){plan, plan->main.process, .enter_root = enter_root,
                            .after_start = confine_init};
    if (confine_compile(&parent_calls, &out->own_filter) < 0)
        return -1;
    return filter_compile_cached(&plan->syscalls, path_from(runtime_folder(), "filters"),
                                 &out->filter);
}
