#include "decide/harden/steps.h"

void note_change(struct verdict *verdict, const char *field, const char *from, const char *to,
                 const char *why)
{
    *LIST_ADD(&verdict->changes) = (struct change){field, from, to, why};
}

static const struct {
    harden_step *run;
    bool when_unconfined; /* it also does something that any runtime must */
} steps[] = {
    {identify_caller, true},      /* engine, Pod and session */
    {harden_namespaces, true},    /* no network, and nothing else shared */
    {harden_hooks, true},         /* only the engine's and listed ones */
    {harden_sysctls, false},      /* only listed ones */
    {harden_user, true},          /* no root */
    {harden_resources, true},     /* the limits of the whole sandbox */
    {harden_root, false},         /* read-only */
    {harden_mounts, false},       /* needs the user, to lend it the folders' owners */
    {add_scratch, false},         /* fills the gaps that the caller's mounts leave */
    {add_identity_files, false},  /* needs the home */
    {add_code_mounts, false},     /* for a WebAssembly engine or signed code */
    {open_top, false},            /* if the policy allows new names in / */
    {harden_kernel_views, false}, /* puts /proc and /dev ahead of every other mount */
    {harden_devices, true},       /* the standard ones */
    {harden_syscalls, true},      /* the allowlist */
    {harden_main_process, true},  /* the same code as for an exec */
    {check_delegate, true},       /* which protections another runtime lacks */
};

bool policy_forbids_root(const struct policy *policy)
{
    return policy->harden;
}

struct hardened {
    struct plan plan;
};

const struct plan *hardened_plan(const struct hardened *hardened)
{
    return &hardened->plan;
}

int harden_share_host_uids(struct hardened *hardened, const char *why)
{
    struct plan *plan = &hardened->plan;
    CHANGE(plan, "process.user", "a host uid of its own", "the same uid on the host", why);
    plan->spec.own_uids.map = (id_mappings){0};
    return find_host_ids(plan, &plan->main);
}

struct hardened *harden(const struct request *request, const struct plan **plan)
{
    struct hardened *hardened = NEW(struct hardened);
    struct plan *out = &hardened->plan;
    *plan = out;
    *out = (struct plan){.request = *request, .spec = *request->spec};
    out->never_root = policy_forbids_root(request->policy);
    out->keeps_ceilings = out->explains_failures = out->logs_programs = request->policy->harden;
    out->main.process = request->spec->process;
    out->main.asked_args = request->spec->process.args;
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if ((request->policy->harden || steps[i].when_unconfined) && steps[i].run(out) < 0)
            return NULL;
    return hardened;
}
