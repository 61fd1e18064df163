#include "sandbox/job.h"

#include <linux/mount.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "host/host.h"
#include "launch/attach.h"
#include "launch/launch.h"
#include "sandbox/view.h"
#include "supervise/records.h"

const char *job_new_id(void)
{
    unsigned long long random = 0;
    if (getrandom(&random, sizeof random, 0) < 0)
        random = (unsigned long long)getpid();
    return arena_format("%016llx", random);
}

static void annotate(struct spec *spec, const char *name, const char *value)
{
    if (value)
        *LIST_ADD(&spec->annotations) = (struct pair){arena_format("agentsbx.%s", name), value};
}

static int add_mounts(const struct job *job, struct spec *spec, strings *search_path)
{
    const char *program = job->command.items[0];
    const char *workspace =
        job->workspace ? path_clean(path_from(current_folder(), job->workspace)) : NULL;
    if (!job->rootfs)
        view_add_system(&spec->mounts);
    if (workspace)
        *LIST_ADD(&spec->mounts) = (struct mount){
            .kind = MOUNT_BIND, .source = workspace, .destination = WORKSPACE, .recursive = true};
    else
        *LIST_ADD(&spec->mounts) =
            (struct mount){.destination = WORKSPACE,
                           .type = "tmpfs",
                           .source = "tmpfs",
                           .flags.set = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV};
    EACH(input, job->inputs)
        if (view_add_input(&spec->mounts, *input) < 0)
            return -1;
    if (job->code)
        *LIST_ADD(&spec->mounts) = (struct mount){.kind = MOUNT_TEXT,
                                                  .destination = job->code_path,
                                                  .data = job->code,
                                                  .host_view = true};

    /* A relative path is the workspace's if it is there, as that is where the command runs. */
    bool in_workspace =
        program[0] != '/' && workspace && access(path_from(workspace, program), F_OK) == 0;
    if (!job->rootfs && strchr(program, '/') && !in_workspace && !path_within(program, WORKSPACE))
        spec->process.args.items[0] = view_add_program(&spec->mounts, program, search_path);
    return 0;
}

static int build_spec(const struct job *job, const struct policy *policy, struct spec *spec)
{
    *spec = (struct spec){.version = OCI_VERSION, .root.readonly = true, .hostname = "sandbox"};
    struct process *process = &spec->process;
    strings search_path = {0};
    strings_extend(&process->args, job->command);
    if (add_mounts(job, spec, &search_path) < 0)
        return -1;
    strings_add(&search_path, STANDARD_PATH);
    process->env = STRINGS(arena_format("PATH=%s", strings_join(search_path, ":")), "LANG=C.UTF-8");
    if (job->terminal)
        strings_add(&process->env,
                    arena_format("TERM=%s", getenv("TERM") ? getenv("TERM") : "xterm"));
    strings_extend(&process->env, job->env);
    process->cwd = WORKSPACE;
    process->terminal = job->terminal;
    process->no_new_privileges = true;

    spec->root.path = job->rootfs ? path_from(current_folder(), job->rootfs) : NULL;
    for (size_t kind = 0; kind < NS_COUNT; kind++)
        spec->namespaces[kind].wanted = kind != NS_TIME && kind != NS_USER && kind != NS_NETWORK;
    if (geteuid() != 0) {
        spec->namespaces[NS_USER].wanted = true;
        *LIST_ADD(&spec->maps.uids) = (struct id_mapping){policy->user.uid, geteuid(), 1};
        *LIST_ADD(&spec->maps.gids) = (struct id_mapping){policy->user.gid, getegid(), 1};
    }
    annotate(spec, "session", job->session);
    annotate(spec, "signature", job->signature);
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++)
        annotate(spec, limit_types[limit].name, job->limits[limit]);
    return 0;
}

static int choose_streams(const struct job *job, const int *streams, struct outer_streams *out)
{
    if (!streams)
        return attach_streams(job->terminal, NULL, 0, out);
    *out = (struct outer_streams){.count = 3};
    for (size_t i = 0; i < out->count; i++)
        if ((out->fds[i] = fcntl(streams[i], F_DUPFD_CLOEXEC, 3)) < 0)
            return fail_errno("set up the streams");
    return 0;
}

int job_run(const struct job *job, const char *id, const struct policy *policy,
            const char *state_root, const int *streams, struct outcome *out)
{
    struct spec *spec = NEW(struct spec);
    struct hardened *plan = NEW(struct hardened);
    struct request request = {id, NULL, spec, policy, host_survey(state_root)};
    struct launch_options options = {state_root, CGROUP_STANDALONE, .attached = true,
                                     .ephemeral = true};
    if (!policy->harden)
        return fail("the policy %s hardens nothing, so it cannot make a sandbox", policy->name);
    if (build_spec(job, policy, spec) < 0)
        return -1;
    if (harden(&request, plan) < 0) {
        record_refusal(plan, &plan->main);
        return -1;
    }

    struct launched sandbox;
    if (choose_streams(job, streams, &options.streams) < 0 || launch(plan, &options, &sandbox) < 0)
        return -1;
    if (channel_say(sandbox.link, CONTROL_START) < 0 ||
        channel_await(sandbox.link, CONTROL_OK) < 0 || attach_wait(sandbox.link, out) < 0)
        return launch_abandon(&sandbox);
    return launch_finish(&sandbox, true);
}
