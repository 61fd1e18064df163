#include "commands/sandbox/job.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "commands/attach.h"
#include "commands/sandbox/installation.h"
#include "commands/sandbox/script.h"
#include "commands/sandbox/typeahead.h"
#include "decide/host/host.h"

const char *job_new_id(void)
{
    unsigned long long random = 0;
    if (getrandom(&random, sizeof random, 0) < 0)
        random = (unsigned long long)getpid();
    return arena_format("%016llx", random);
}

int runner_prepare(const struct policy *policy, const char *state_root, struct runner *out)
{
    struct cgroups cgroups;
    *out = (struct runner){policy, state_root, false};
    if (!policy_forbids_root(policy))
        return fail("the policy %s hardens nothing, so it cannot make a sandbox", policy->name);
    if (geteuid() == 0)
        return 0;
    int result = cgroup_locate(CGROUP_STANDALONE, NULL, "probe", &cgroups);
    out->without_cgroup = !cgroup_exists(&cgroups);
    return result;
}

static void annotate(struct spec *spec, const char *name, const char *value)
{
    if (value)
        *LIST_ADD(&spec->annotations) = (struct pair){arena_format("agentsbx.%s", name), value};
}

/* A batch line is less trusted than the command line, so it can bring in nothing of the host's. */
static void show_program(const struct job *job, struct view *view, const char **program)
{
    if (!strchr(*program, '/') && !job->from_batch && !env_get(job->env, "PATH"))
        *program = installation_find_program(view, *program);
    if (!strchr(*program, '/'))
        return;
    const char *shared = view_shared_file(view, *program);
    if (shared)
        installation_add_base(view, shared);
    else if (!job->from_batch && !path_within(*program, WORKSPACE))
        *program = installation_add_program(view, *program);
}

static int build_view(const struct job *job, struct view *view, const char **program)
{
    strings in_place = {0};
    if (!job->rootfs)
        view_add_system(view);
    /* A WebAssembly module is given its working directory alone, and sees no link to it. */
    bool may_link = !job->rootfs && !text_ends_with(*program, ".wasm");
    if (view_add_workspaces(view, job->workspaces, may_link) < 0)
        return -1;
    EACH(input, job->inputs)
        if (view_add_input(view, *input, &in_place) < 0)
            return -1;
    if (job->rootfs)
        return 0;
    EACH(input, in_place)
        installation_add_input(view, *input);
    show_program(job, view, program);
    installation_add_project(view);
    return view_add_settings(view);
}

static int build_process(const struct job *job, const struct policy *policy, struct spec *spec)
{
    struct process *process = &spec->process;
    struct script script = {0};
    struct view view = {0};
    if (job->language && script_prepare(job, policy, &script) < 0)
        return -1;
    strings_extend(&process->args, script.command);
    strings_extend(&process->args, job->command);
    if (build_view(job, &view, &process->args.items[0]) < 0)
        return -1;
    spec->mounts = view_finish(&view);
    EACH(mount, script.mounts)
        *LIST_ADD(&spec->mounts) = *mount;

    strings_add(&view.search_path, STANDARD_PATH);
    process->env =
        STRINGS(arena_format("PATH=%s", strings_join(view.search_path, ":")), "LANG=C.UTF-8");
    if (job->terminal)
        strings_add(&process->env,
                    arena_format("TERM=%s", getenv("TERM") ? getenv("TERM") : "xterm"));
    strings_extend(&process->env, script.env);
    strings_extend(&process->env, job->env);
    process->cwd = view.cwd;
    process->terminal = job->terminal;
    process->no_new_privileges = true;
    return 0;
}

static int build_spec(const struct job *job, const struct policy *policy, struct spec *spec)
{
    *spec = (struct spec){.version = OCI_VERSION, .root.readonly = true, .hostname = "sandbox"};
    spec->root.path = job->rootfs ? view_host_path(job->rootfs) : NULL;
    for (size_t kind = 0; kind < NS_COUNT; kind++)
        spec->namespaces[kind].wanted = kind != NS_TIME && kind != NS_USER && kind != NS_NETWORK;
    if (geteuid() != 0) {
        spec->namespaces[NS_USER].wanted = true;
        *LIST_ADD(&spec->maps.uids) = (struct id_mapping){policy->user.uid, geteuid(), 1};
        *LIST_ADD(&spec->maps.gids) = (struct id_mapping){policy->user.gid, getegid(), 1};
    }
    /* As in a container, a server may take port 80 of its own loopback. */
    *LIST_ADD(&spec->sysctls) = (struct pair){"net.ipv4.ip_unprivileged_port_start", "0"};
    annotate(spec, "session", job->session);
    annotate(spec, "signature", job->signature);
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++)
        annotate(spec, limit_types[limit].name, job->limits[limit]);
    return build_process(job, policy, spec);
}

int job_create(const struct job *job, const char *id, const struct runner *runner,
               struct outer_streams streams, struct furnisher furnisher, struct sandbox_handle *out)
{
    struct spec *spec = NEW(struct spec);
    if (typeahead_begin(&streams.fds[STDIN_FILENO]) < 0 ||
        build_spec(job, runner->policy, spec) < 0) {
        for (size_t i = 0; i < streams.count; i++)
            close_fd(&streams.fds[i]);
        return -1;
    }
    struct request request = {.id = id,
                              .spec = spec,
                              .policy = runner->policy,
                              .host = host_survey(runner->state_root),
                              .without_cgroup = runner->without_cgroup};
    struct launch_options options = {.state_root = runner->state_root,
                                     .cgroup_driver = CGROUP_STANDALONE,
                                     .attached = true,
                                     .ephemeral = true,
                                     .streams = streams,
                                     .furnisher = furnisher};
    return sandbox_create(&request, &options, out);
}

int job_run(const struct job *job, const struct runner *runner, struct outcome *out)
{
    struct outer_streams streams;
    struct sandbox_handle sandbox;
    struct loop loop = {0};
    if (attach_streams(job->terminal, NULL, 0, &streams) < 0 ||
        job_create(job, job_new_id(), runner, streams, (struct furnisher){0}, &sandbox) < 0)
        return -1;
    typeahead_watch(&loop);
    return sandbox_start(&sandbox) < 0 || sandbox_wait(sandbox.link, loop, true, out) < 0
               ? sandbox_abandon(&sandbox)
               : sandbox_finish(&sandbox, true);
}
