#include "launch/init/init.h"

#include <linux/sched.h>
#include <sched.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/fd.h"
#include "launch/init/hooks.h"
#include "launch/init/parent.h"
#include "launch/init/sync.h"
#include "lib/kernel/namespaces.h"

struct init {
    struct init_setup *setup;
    const struct plan *plan;
    const struct spec *spec;
    int proc;
    int engine_network; /* while init is away from it */
    int ready[READY_FDS];
    struct labels labels;
};

static int leave_creator(struct init *init)
{
    umask(0);
    if (setsid() < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return fail_errno("leave the caller's session");
    init->labels = labels_for(&init->setup->backend->command);
    init->proc = proc_open();
    return init->proc < 0 ? -1 : detach_stdio();
}

bool init_is_given_network(const struct plan *plan)
{
    const struct namespace *namespaces = plan->spec.namespaces;
    return plan->hardens_network && !namespaces[NS_NETWORK].path && !namespaces[NS_USER].wanted;
}

static int make_namespaces(struct init *init)
{
    int flags = namespaces_to_make(init->spec) & ~(CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWCGROUP);
    if (unshare(init_is_given_network(init->plan) ? flags & ~CLONE_NEWNET : flags) < 0)
        return init->setup->rootless ? fail_errno(NO_USER_NAMESPACES)
                                     : fail_errno("make the namespaces");
    return (init->ready[READY_MOUNTS] = namespace_open(0, NS_MOUNT)) < 0 ? -1 : 0;
}

static int join_given_network(struct init *init)
{
    struct message given;
    if (channel_expect(init->setup->channel, SYNC_NETWORK, &given) < 0)
        return -1;
    AUTO_CLOSE int network = given.fds[0];
    return setns(network, CLONE_NEWNET) < 0 ? fail_errno("enter a network namespace") : 0;
}

/* Init stays for the sysctls and for sysfs, which shows the interfaces of whoever mounts it. */
static int enter_workload_network(struct init *init)
{
    const struct plan *plan = init->plan;
    if (init_is_given_network(plan))
        return join_given_network(init);
    if (plan->sealed && (init->engine_network = namespace_open(0, NS_NETWORK)) < 0)
        return -1;
    if (plan->pod_network)
        return namespace_join_path(plan->pod_network, NS_NETWORK);
    if (plan->sealed && unshare(CLONE_NEWNET) < 0)
        return fail_errno("make the sealed network");
    return plan->sealed || namespaces_to_make(init->spec) & CLONE_NEWNET
               ? namespace_raise_loopback()
               : 0;
}

static int keep_workload_network(struct init *init)
{
    if (!init->plan->hardens_network)
        return 0;
    init->ready[READY_NETWORK] = namespace_open(0, NS_NETWORK);
    init->ready[READY_IPV4_COUNTERS] = openat(init->proc, "self/net/snmp", O_RDONLY | O_CLOEXEC);
    if (init->ready[READY_NETWORK] < 0 || init->ready[READY_IPV4_COUNTERS] < 0)
        return fail_errno("open the sealed network");
    init->ready[READY_IPV6_COUNTERS] = openat(init->proc, "self/net/snmp6", O_RDONLY | O_CLOEXEC);
    return init->ready[READY_IPV6_COUNTERS] < 0 && errno != ENOENT
               ? fail_errno("open the sealed network")
               : 0;
}

static int await_creator(struct init *init)
{
    struct message message;
    struct state *state = &init->setup->state;
    if (channel_expect(init->setup->channel, SYNC_CONFINED, &message) < 0 ||
        message_body(&message, &state->init.pid, sizeof state->init.pid) < 0)
        return -1;
    return namespaces_to_make(init->spec) & CLONE_NEWTIME ? namespace_set_clocks(init->spec) : 0;
}

static int join_cgroups(struct init *init)
{
    if (cgroup_join(&init->setup->state.cgroups) < 0)
        return -1;
    /* Only now, so that the sandbox's own groups are the namespace's root. */
    if (namespaces_to_make(init->spec) & CLONE_NEWCGROUP && unshare(CLONE_NEWCGROUP) < 0)
        return fail_errno("make the cgroup namespace");
    return 0;
}

static int attach_root(struct init *init)
{
    return rootfs_attach(&init->setup->rootfs);
}

/* In a user namespace nothing can be made before the creator has written the id maps. */
static int begin_filling_root(struct init *init)
{
    return init->spec->namespaces[NS_USER].wanted ? 0 : rootfs_begin_filling(&init->setup->rootfs);
}

/* Files can be made only under an id that the user namespace maps. */
static int become_namespace_root(struct init *init)
{
    bool mapped = init->spec->namespaces[NS_USER].wanted && !init->setup->rootless;
    if (mapped && (setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0))
        return fail_errno("become the user namespace's root");
    return prctl(PR_SET_DUMPABLE, 0) < 0 ? fail_errno("become non-dumpable") : 0;
}

static int configure_namespaces(struct init *init)
{
    const struct spec *spec = init->spec;
    if (spec->personality.set && personality((unsigned long)spec->personality.value) < 0)
        return fail_errno("set the personality");
    if (init->setup->rootless)
        namespace_ration_allowances(init->proc);
    return namespace_set_names(spec) < 0 ? -1 : namespace_set_sysctls(spec, init->proc);
}

static int fill_root(struct init *init)
{
    return rootfs_fill(&init->setup->rootfs);
}

static int enter_engine_network(struct init *init)
{
    if (!init->plan->sealed)
        return 0;
    if (init_is_given_network(init->plan))
        return join_given_network(init);
    return setns(init->engine_network, CLONE_NEWNET) < 0 ? fail_errno("enter the engine's network")
                                                         : 0;
}

bool init_waits_for_hooks(const struct spec *spec)
{
    return spec->hooks[HOOK_PRESTART].count || spec->hooks[HOOK_CREATE_RUNTIME].count;
}

static int run_hooks(struct init *init)
{
    int channel = init->setup->channel;
    if (init_waits_for_hooks(init->spec) &&
        (channel_say(channel, SYNC_MOUNTED) < 0 || channel_await(channel, SYNC_HOOKS_RAN) < 0))
        return -1;
    return hooks_run(init->spec->hooks[HOOK_CREATE_CONTAINER], HOOK_CREATE_CONTAINER,
                     &init->setup->state, STATUS_CREATING);
}

static int enter_root(struct init *init)
{
    struct rootfs *rootfs = &init->setup->rootfs;
    const struct backend *backend = init->setup->backend;
    return rootfs_seal(rootfs) < 0
               ? -1
               : backend->enter_root(backend, rootfs, init->ready[READY_NETWORK]);
}

static int report_ready(struct init *init)
{
    size_t count = 0;
    init->ready[READY_ROOT] = init->setup->rootfs.root;
    while (count < READY_FDS && init->ready[count] >= 0)
        count++;
    if (channel_send(init->setup->channel, SYNC_READY, NULL, 0, init->ready, count) < 0)
        return -1;
    const int keep[] = {init->setup->channel, init->setup->users, init->proc,
                        init->ready[READY_NETWORK]};
    return close_others(3, keep, COUNT_OF(keep));
}

static int (*const steps[])(struct init *) = {
    leave_creator,          /* its session and its streams */
    make_namespaces,        /* all but those it was born in or is given */
    attach_root,            /* still among the host's mounts */
    begin_filling_root,     /* while the creator makes the network and the cgroups */
    enter_workload_network, /* loopback only */
    keep_workload_network,  /* for the workload and the monitor */
    await_creator,          /* for the id maps and the cgroups */
    join_cgroups,           /* before anything forks */
    become_namespace_root,  /* and not dumpable */
    configure_namespaces,   /* names and sysctls */
    fill_root,              /* /sys, devices and the working directory */
    enter_engine_network,   /* before a hook can hand init's network to the engine */
    run_hooks,              /* while the root can still be changed */
    enter_root,             /* masked and read-only; the host's is dropped */
    report_ready,           /* to the monitor */
};

static int before_start(const struct parent *parent)
{
    const struct init *init = parent->context;
    if (parent->workload.process->terminal && rootfs_mount_console(parent->workload.streams[0]) < 0)
        return -1;
    if (init->setup->rootless && rootfs_lock_dev() < 0)
        return -1;
    return hooks_run(init->spec->hooks[HOOK_START_CONTAINER], HOOK_START_CONTAINER,
                     &init->setup->state, STATUS_CREATED);
}

static pid_t after_start(const struct parent *parent, pid_t pid)
{
    const struct init_setup *setup = ((const struct init *)parent->context)->setup;
    return setup->backend->after_start(setup->backend, pid, setup->users >= 0);
}

static int send_signal(const struct parent *parent, struct signal_order order)
{
    const struct backend *backend = ((const struct init *)parent->context)->setup->backend;
    return backend->send_signal(backend, order.signal, order.to_group);
}

void init_main(struct init_setup *setup)
{
    const struct plan *plan = setup->plan;
    struct init init = {setup, plan, &plan->spec, -1, -1, {-1, -1, -1, -1, -1}, {0}};
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i](&init) < 0)
            parent_abort(setup->channel);

    parent_serve(&(struct parent){
        .channel = setup->channel,
        .workload = {.process = &setup->backend->command,
                     .filter = &setup->backend->filter,
                     .labels = init.labels,
                     .new_keyring = setup->new_keyring,
                     .closes_outside_sockets = plan->closes_outside_sockets,
                     .proc = init.proc,
                     .users = setup->users,
                     .network = plan->sealed ? init.ready[READY_NETWORK] : -1},
        .before_start = before_start,
        .after_start = after_start,
        .send_signal = setup->backend->send_signal ? send_signal : NULL,
        .context = &init,
        .reaps_all = !cgroup_exists(&setup->state.cgroups),
    });
}
