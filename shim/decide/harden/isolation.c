/* What the sandbox may share with the host: namespaces, hooks and sysctls. */
#include <string.h>

#include "base/path.h"
#include "decide/harden/steps.h"

static const char *describe(struct namespace namespace)
{
    return !namespace.wanted ? "the host's" : namespace.path ? namespace.path : "private";
}

static void give_namespace(struct plan *plan, enum namespace_kind kind, const char *pod_path)
{
    struct namespace *namespace = &plan->spec.namespaces[kind];
    bool shares_with_pod = namespace->path && pod_path;
    if (!shares_with_pod && (!namespace->wanted || namespace->path))
        CHANGE(plan, arena_format("linux.namespaces.%s", namespace_types[kind].name),
               describe(*namespace), "private", "a sandbox shares no namespace outside its Pod");
    *namespace = (struct namespace){true, shares_with_pod ? pod_path : NULL};
}

static void seal_network(struct plan *plan, const char *pod_path)
{
    struct namespace *network = &plan->spec.namespaces[NS_NETWORK];
    plan->hardens_network = true;
    plan->egress.wanted = plan->request.policy->network.allow.count && !plan->caller.pod_holder;
    plan->egress.from_host = !network->wanted;
    plan_inbound(plan);
    const char *result = plan->egress.wanted ? "loopback and the policy's proxy" : "loopback only";
    if (inbound_is_wanted(&plan->inbound))
        result = arena_format("%s, with inbound ports", result);
    if (plan->caller.engine == ENGINE_SANDBOX) {
        /* With no engine to wire a namespace, one is enough. */
        *network = (struct namespace){true, NULL};
        /* Under an engine this would also hide each exec's processes and sockets from the others.
         * An entry of mounts.allow may be a socket. */
        plan->closes_outside_sockets =
            !plan->request.policy->mounts.allow.count && !plan->request.policy->delegate.path;
        return;
    }
    CHANGE(plan, "linux.namespaces.network",
           network->wanted && !network->path ? "wired by the engine" : describe(*network), result,
           "no network");
    network->wanted = true;
    plan->sealed = true;
    plan->pod_network = pod_path;
}

int harden_namespaces(struct plan *plan)
{
    const struct request *request = &plan->request;
    struct spec *spec = &plan->spec;
    if (!request->policy->harden) {
        if ((spec->hostname || spec->domainname) && !spec->namespaces[NS_UTS].wanted)
            return fail("a hostname needs a UTS namespace, or it would rename the host");
        return 0;
    }
    if (spec->namespaces[NS_USER].path)
        return fail("refused: joining the user namespace %s; sandboxes share none",
                    spec->namespaces[NS_USER].path);

    struct pod_namespaces pod = {0};
    const char *network = spec->namespaces[NS_NETWORK].path;
    if (plan->caller.pod_id && !plan->caller.pod_holder && network &&
        !request->host->find_pod(request->host, plan->caller.pod_id, request->policy->name, network,
                                 &pod))
        pod = (struct pod_namespaces){0};

    seal_network(plan, pod.network);
    give_namespace(plan, NS_IPC, pod.ipc);
    give_namespace(plan, NS_UTS, pod.uts);
    give_namespace(plan, NS_PID, NULL);
    give_namespace(plan, NS_MOUNT, NULL);
    give_namespace(plan, NS_CGROUP, NULL);
    if (spec->namespaces[NS_TIME].path)
        give_namespace(plan, NS_TIME, NULL);

    if (spec->namespaces[NS_UTS].path)
        spec->hostname = spec->domainname = NULL;
    else if (!spec->hostname || !*spec->hostname)
        spec->hostname = "sandbox"; /* a new namespace would start with the host's name */
    if (spec->personality.set && spec->personality.value)
        return fail("refused: linux.personality LINUX32; the allowlist has no 32-bit calls");
    return 0;
}

/* dockerd up to version 27 calls itself back to learn the network namespace. */
static bool is_networking_hook(const struct host *host, enum hook_stage stage,
                               const struct hook *hook)
{
    struct file_facts program;
    struct file_facts process;
    uint64_t pid;
    const char *folder = path_parent(hook->path);
    const char *digits = text_after(folder, "/proc/");
    return stage == HOOK_PRESTART && hook->args.count &&
           text_equal(hook->args.items[0], "libnetwork-setkey") && digits &&
           text_to_number(digits, &pid) && text_equal(path_name(hook->path), "exe") &&
           host->look(folder, &process) == 0 && process.uid == 0 &&
           host->look(hook->path, &program) == 0 &&
           text_after(path_name(program.path), "dockerd") && program.uid == 0 &&
           !(program.mode & (S_IWGRP | S_IWOTH));
}

/* Version 1.0 of the specification runs prestart hooks at `start`; 1.1 and engines, at `create`. */
static int keep_hooks(struct plan *plan)
{
    if (text_after(plan->spec.version, "1.0.") && plan->caller.engine == ENGINE_OCI) {
        plan->start_hooks = plan->spec.hooks[HOOK_PRESTART];
        plan->spec.hooks[HOOK_PRESTART] = (hook_list){0};
    }
    return 0;
}

int harden_hooks(struct plan *plan)
{
    if (!plan->request.policy->harden)
        return keep_hooks(plan);
    for (enum hook_stage stage = 0; stage < HOOK_STAGES; stage++) {
        hook_list kept = {0};
        EACH(hook, plan->spec.hooks[stage]) {
            if (stage == HOOK_START_CONTAINER)
                return fail(
                    "refused: the startContainer hook %s would run a program of the image as root",
                    hook->path);
            if (!is_networking_hook(plan->request.host, stage, hook) &&
                !strings_contain(plan->request.policy->hooks, hook->path)) {
                plan->main.verdict.needs = (struct pair){"hooks.allow", hook->path};
                return fail("refused: the %s hook %s would run as root; to permit it, list it in "
                            "the policy's hooks.allow",
                            hook_stage_names[stage], hook->path);
            }
            if (hook->env.count)
                CHANGE(plan, arena_format("hooks.%s.env", hook_stage_names[stage]), "set", "empty",
                       "a hook runs as root, so nothing of the caller's may steer it");
            *LIST_ADD(&kept) = (struct hook){hook->path, hook->args, {0}, hook->timeout_seconds};
        }
        plan->spec.hooks[stage] = kept;
    }
    return 0;
}

static bool sysctl_is_listed(strings allowed, const char *name)
{
    EACH(pattern, allowed)
        if (text_equal(name, *pattern) ||
            (text_ends_with(*pattern, "*") && strncmp(name, *pattern, strlen(*pattern) - 1) == 0))
            return true;
    return false;
}

int harden_sysctls(struct plan *plan)
{
    pairs kept = {0};
    EACH(sysctl, plan->spec.sysctls) {
        if (!strchr(sysctl->key, '/') &&
            sysctl_is_listed(plan->request.policy->sysctls, sysctl->key))
            *LIST_ADD(&kept) = *sysctl;
        else
            CHANGE(plan, arena_format("linux.sysctl.%s", sysctl->key), sysctl->value, "left out",
                   "not in sysctls.allow");
    }
    /* Root could have bound a low port, and on a private loopback that harms no one. */
    static const struct pair low_ports = {"net.ipv4.ip_unprivileged_port_start", "0"};
    if (!pairs_get(kept, low_ports.key) && !plan->pod_network && plan->sealed)
        *LIST_ADD(&kept) = low_ports;
    plan->spec.sysctls = kept;
    return 0;
}
