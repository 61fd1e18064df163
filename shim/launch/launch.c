#include "launch/launch.h"

#include <sched.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/calendar.h"
#include "base/fd.h"
#include "base/process.h"
#include "launch/init/hooks.h"
#include "launch/init/init.h"
#include "launch/spawn.h"
#include "lib/cgroup/pacing.h"
#include "lib/kernel/namespaces.h"
#include "lib/state/control.h"
#include "monitor/records.h"

enum {
    MANY_MOUNTS = 256,
    MAX_MONITOR_FDS = MESSAGE_MAX_FDS + 16,
};

/* A sandbox on its way up. Each descriptor is -1 until its step has run. */
struct creation {
    struct hardened *hardened;
    const struct plan *plan;
    const struct launch_options *options;
    struct state *state;
    struct rootfs rootfs;
    struct monitor_setup monitor;
    int enclosure, link, furnished;
    pid_t init_pid, monitor_pid;
    bool rootless, sweeper_is_starting, monitor_logs_failure;
};

static int await_admission(struct creation *making)
{
    const struct policy *policy = making->plan->request.policy;
    return admission_enter(&policy->admission, policy->audit.dir, making->plan->main.session,
                           &making->monitor.sandbox.admission);
}

/* Init and the monitor inherit this, so neither can miss a signal or die of one. */
static int block_signals(struct creation *making)
{
    sigset_t all;
    (void)making;
    sigfillset(&all);
    return sigprocmask(SIG_SETMASK, &all, NULL) < 0 ? fail_errno("block signals") : 0;
}

/* Whatever kills this process from here on, `delete` knows what to look for. */
static int record_intent(struct creation *making)
{
    const struct plan *plan = making->plan;
    struct state *state = making->state;
    if (state_create(state) < 0 ||
        cgroup_locate(making->options->cgroup_driver, plan->spec.cgroups_path, state->id,
                      &state->cgroups) < 0)
        return -1;
    if (!cgroup_exists(&state->cgroups) && !plan->request.without_cgroup)
        return fail("no cgroup can be made here, so the limits would not hold");
    state->bundle = plan->request.bundle ? plan->request.bundle : "";
    state->rootfs = plan->spec.root.path;
    state->never_root = plan->never_root;
    state->created = arena_text(calendar_now().text);
    state->annotations = plan->spec.annotations;
    state->audit = plan->request.policy->audit;
    state->prestart = plan->start_hooks;
    state->poststart = plan->spec.hooks[HOOK_POSTSTART];
    state->poststop = plan->spec.hooks[HOOK_POSTSTOP];
    state->rootfs_mounted_on_host = !plan->spec.namespaces[NS_MOUNT].wanted;
    return state_save(state);
}

static int begin_pacing(struct creation *making)
{
    return pacing_begin(making->plan->main.limits[LIMIT_CPUS]);
}

static int prepare_backend(struct creation *making)
{
    struct backend *backend = &making->monitor.sandbox.backend;
    int result = backend_prepare(making->plan, making->options->state_root, backend);
    making->rootfs.place = backend->rootfs_place;
    return result;
}

/* A shell's soft limit is 1,024. Each id-mapped mount takes a descriptor, and without root the
 * limit also bounds the descriptors in flight of all the user's sandboxes together. */
static int allow_many_files(struct creation *making)
{
    struct rlimit files;
    if ((making->rootless || making->plan->spec.mounts.count > MANY_MOUNTS) &&
        getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    return 0;
}

static int start_sweeper(struct creation *making)
{
    const struct plan *plan = making->plan;
    const struct policy *policy = plan->request.policy;
    if (!plan->swept.count)
        return 0;
    AUTO_CLOSE int dir = state_reopen(making->state);
    if (dir < 0)
        return -1;
    struct sweeper_setup setup = {
        .id = plan->request.id,
        .folders = plan->swept,
        .protect = policy->mounts.protect,
        .rootfs = plan->spec.root.path,
        .audit = &policy->audit,
        .state_dir = dir,
        .guards_git = plan->guards_git,
        .pinned = plan->git_pins,
    };
    EACH(mount, plan->spec.mounts)
        if (mount->kind == MOUNT_SYMLINK && mount->source[0] == '/')
            *LIST_ADD(&setup.aliases) = (struct pair){mount->destination, mount->source};
    making->monitor.sandbox.sweeper = sweeper_start(&setup, &making->enclosure);
    making->sweeper_is_starting = making->monitor.sandbox.sweeper >= 0;
    return making->sweeper_is_starting ? 0 : -1;
}

static int await_sweeper(struct creation *making)
{
    bool starting = making->sweeper_is_starting;
    making->sweeper_is_starting = false;
    return starting ? sweeper_await(making->monitor.sandbox.sweeper) : 0;
}

/* Only trying tells whether the kernel can id-map every filesystem of this sandbox. */
static int open_sources(struct creation *making)
{
    const struct plan *plan = making->plan;
    struct sandbox *sandbox = &making->monitor.sandbox;
    int result = rootfs_open_sources(&making->rootfs);
    if (result < 0 && plan->spec.own_uids.map.count && namespace_is_not_offered()) {
        rootfs_close(&making->rootfs);
        if (harden_share_host_uids(making->hardened, arena_text(error_text())) < 0)
            return -1;
        result = rootfs_open_sources(&making->rootfs);
    }
    EACH(mount, plan->spec.mounts) {
        if (!making->rootfs.sources[mount - plan->spec.mounts.items].unmapped)
            continue;
        if (mount->kind == MOUNT_SELF && plan->own_layer)
            sandbox->scratch_is_unmapped = true;
        else
            strings_add(&sandbox->unmapped, mount->destination);
    }
    return result;
}

/* A host that allows no user namespace still runs sandboxes, which then share more. */
static int open_user_namespace(struct creation *making)
{
    const struct spec *spec = &making->plan->spec;
    if (!spec->own_uids.owner || spec->namespaces[NS_USER].wanted)
        return 0;
    int users = namespace_for_own_uids(&spec->own_uids, (struct id_maps){0});
    if (users < 0)
        return namespace_is_not_offered() ? 0 : -1;
    if ((making->monitor.sandbox.users = fcntl(users, F_DUPFD_CLOEXEC, 3)) < 0)
        return fail_errno("keep the user namespace");
    return 0;
}

static _Noreturn void be_init(struct creation *making, int channel)
{
    struct sandbox *sandbox = &making->monitor.sandbox;
    /* These are locks and lifelines: held here, they would outlast the processes they stand for. */
    int *others[] = {&making->monitor.parent, &making->state->dir, &sandbox->sweeper,
                     &sandbox->admission.fds[0], &sandbox->admission.fds[1]};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        close_fd(others[i]);
    for (size_t i = 0; i < making->monitor.streams.count; i++)
        close_fd(&making->monitor.streams.fds[i]);
    init_main(&(struct init_setup){making->plan, &sandbox->backend, *making->state, making->rootfs,
                                   making->rootless, sandbox->new_keyring, channel,
                                   sandbox->users});
}

static int fork_init(struct creation *making)
{
    int ends[2];
    AUTO_CLOSE int born_in = -1;
    if (cgroup_before_fork(&making->state->cgroups, &making->plan->spec.resources, &born_in) < 0 ||
        channel_pair(ends) < 0)
        return -1;
    AUTO_CLOSE int theirs = ends[1];
    making->monitor.parent = ends[0];
    making->init_pid =
        spawn_init(&making->plan->spec, making->enclosure, born_in, &making->monitor.sandbox.init);
    if (making->init_pid == 0)
        be_init(making, theirs);
    rootfs_close(&making->rootfs);
    making->state->init.pid = making->init_pid < 0 ? 0 : making->init_pid;
    return making->init_pid < 0 ? -1 : 0;
}

static int tell_init(const struct creation *making, enum sync_message type, int fd)
{
    int sent = channel_send(making->monitor.parent, type, &making->init_pid,
                            sizeof making->init_pid, &fd, fd >= 0);
    /* If init has failed, the next receive says why. */
    return sent < 0 && !error_is(FAILURE_PEER_GONE) ? -1 : 0;
}

static int give_network(const struct creation *making, bool with_loopback)
{
    if (!init_is_given_network(making->plan))
        return 0;
    AUTO_CLOSE int network = namespace_new_network(with_loopback);
    return network < 0 ? -1 : tell_init(making, SYNC_NETWORK, network);
}

static int give_workload_network(struct creation *making)
{
    return give_network(making, true);
}

static int give_engine_network(struct creation *making)
{
    return making->plan->sealed ? give_network(making, false) : 0;
}

static int confine_init(struct creation *making)
{
    const struct spec *spec = &making->plan->spec;
    if (namespaces_to_make(spec) & CLONE_NEWUSER &&
        namespace_write_maps(making->init_pid, &spec->maps) < 0)
        return making->rootless ? fail_within(NO_USER_NAMESPACES) : -1;
    if (cgroup_after_fork(&making->state->cgroups, &spec->resources, making->init_pid) < 0)
        return -1;
    return tell_init(making, SYNC_CONFINED, -1);
}

static int run_hooks(struct creation *making)
{
    const struct spec *spec = &making->plan->spec;
    if (!init_waits_for_hooks(spec))
        return 0;
    if (channel_await(making->monitor.parent, SYNC_MOUNTED) < 0 ||
        hooks_run(spec->hooks[HOOK_PRESTART], HOOK_PRESTART, making->state, STATUS_CREATED) < 0 ||
        hooks_run(spec->hooks[HOOK_CREATE_RUNTIME], HOOK_CREATE_RUNTIME, making->state,
                  STATUS_CREATING) < 0)
        return -1;
    return channel_say(making->monitor.parent, SYNC_HOOKS_RAN);
}

/* The descriptors that pass to the monitor, and to it alone. */
static size_t monitor_fds(struct monitor_setup *setup, int *fds[])
{
    struct sandbox *sandbox = &setup->sandbox;
    int *fixed[] = {&setup->parent,
                    &setup->client,
                    &setup->control,
                    &setup->marker,
                    &sandbox->init,
                    &sandbox->users,
                    &sandbox->sweeper,
                    &sandbox->admission.fds[0],
                    &sandbox->admission.fds[1],
                    &sandbox->state.dir};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        fds[count++] = fixed[i];
    for (size_t i = 0; i < setup->streams.count; i++)
        fds[count++] = &setup->streams.fds[i];
    return count;
}

static void close_monitor_fds(struct creation *making)
{
    int *fds[MAX_MONITOR_FDS];
    for (size_t i = monitor_fds(&making->monitor, fds); i-- > 0;)
        close_fd(fds[i]);
}

static _Noreturn void be_monitor(struct creation *making)
{
    int *fds[MAX_MONITOR_FDS];
    int keep[MAX_MONITOR_FDS];
    size_t count = monitor_fds(&making->monitor, fds);
    for (size_t i = 0; i < count; i++)
        keep[i] = *fds[i];
    /* With its creator gone, no one else would ever delete it. But a monitor can run no hook and
     * unmount nothing, so a sandbox that needs either stays for `delete`. */
    struct state *state = &making->monitor.sandbox.state;
    bool deletes =
        making->options->ephemeral && !state->poststop.count && !state->rootfs_mounted_on_host;
    if (close_others(3, keep, count) == 0 && !monitor_sandbox(&making->monitor) && deletes &&
        state_lock(state) == 0)
        teardown(state);
    _exit(0);
}

static int fork_monitor(struct creation *making)
{
    struct monitor_setup *setup = &making->monitor;
    int dir = making->state->dir;
    int ends[2];
    setup->sandbox.state = *making->state;
    if ((setup->sandbox.state.dir = state_reopen(making->state)) < 0)
        return -1;
    if ((setup->marker = run_marker_take(dir, 0)) < 0 ||
        (setup->control = channel_listen(dir, CONTROL_SOCKET)) < 0 || channel_pair(ends) < 0)
        return -1;
    making->link = ends[0];
    setup->client = ends[1];
    if ((making->monitor_pid = fork()) == 0)
        be_monitor(making);
    if (making->monitor_pid < 0)
        return fail_errno("fork the monitor");
    close_monitor_fds(making);
    return state_save_pids(making->state, making->init_pid, making->monitor_pid);
}

static int await_monitor(struct creation *making)
{
    struct message created;
    int result = channel_expect(making->link, CONTROL_OK, &created);
    making->furnished = result < 0 ? -1 : created.fds[0];
    making->monitor_logs_failure = result < 0 && error_is_from_peer();
    return result;
}

static int (*const steps[])(struct creation *) = {
    await_admission,       /* first, as it may wait */
    block_signals,         /* before any fork */
    record_intent,         /* before anything that would have to be undone */
    begin_pacing,          /* for the sweeper and the monitor */
    prepare_backend,       /* the filters, or a delegate's config */
    allow_many_files,      /* for the next two */
    start_sweeper,         /* before init, whose PID namespace it encloses */
    open_sources,          /* those that init could not open */
    open_user_namespace,   /* for the workload's own allowances */
    await_sweeper,         /* before init can make anything in a shared folder */
    fork_init,             /* which builds the root during the steps below */
    give_workload_network, /* loopback only */
    confine_init,          /* id maps and cgroups */
    give_engine_network,   /* a second one, for the engine to wire */
    run_hooks,             /* once the mounts are there */
    fork_monitor,          /* which takes over the talk with init */
    await_monitor,         /* until the create record is written */
};

static int undo(struct creation *making)
{
    if (!making->monitor_logs_failure)
        record_refusal(making->plan, &making->plan->main);
    KEEP_FAILURE;
    await_sweeper(making); /* or teardown could overtake it */
    close_monitor_fds(making);
    close_fd(&making->link);
    rootfs_close(&making->rootfs);
    /* It is our child and not yet reaped, so the pid is still its own. */
    if (making->init_pid > 0 && kill(making->init_pid, SIGKILL) == 0)
        waitpid(making->init_pid, NULL, 0);
    if (making->monitor_pid > 0 &&
        (making->monitor_logs_failure || kill(making->monitor_pid, SIGKILL) == 0))
        waitpid(making->monitor_pid, NULL, 0);
    making->state->init = making->state->monitor = (struct known_process){0};
    if (making->state->dir >= 0)
        teardown(making->state);
    return -1;
}

int launch(struct hardened *hardened, const struct launch_options *options,
           struct sandbox_handle *out)
{
    const struct plan *plan = hardened_plan(hardened);
    *out = (struct sandbox_handle){
        .state = {.root = options->state_root, .id = plan->request.id, .dir = -1},
        .plan = plan,
        .link = -1};
    struct creation *making = NEW(struct creation);
    *making = (struct creation){
        .hardened = hardened,
        .plan = plan,
        .options = options,
        .state = &out->state,
        .rootless = geteuid() != 0,
        .rootfs = {.spec = &plan->spec,
                   .cgroups = &out->state.cgroups,
                   .pivot = !options->no_pivot,
                   .root = -1},
        .monitor =
            {
                .sandbox = {.plan = plan,
                            .state.dir = -1,
                            .init = -1,
                            .users = -1,
                            .sweeper = -1,
                            .admission.fds = {-1, -1},
                            .new_keyring = !options->no_new_keyring},
                .parent = -1,
                .client = -1,
                .control = -1,
                .marker = -1,
                .attached = options->attached,
                .streams = options->streams,
                .furnisher = options->furnisher,
            },
        .enclosure = -1,
        .link = -1,
    };
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i](making) < 0)
            return undo(making);
    close_fd(&making->enclosure);
    if (!options->attached)
        close_fd(&making->link);
    out->link = making->link;
    out->furnished = making->furnished;
    if (flock(out->state.dir, LOCK_UN) == 0)
        return 0;
    error_set(errno, "unlock the state");
    return sandbox_abandon(out);
}
