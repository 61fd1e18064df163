/* Whether another runtime may run the hardened config. */
#include "decide/harden/steps.h"

/* What each protection is, and whether a delegate could stand in for agentsbx there. */
static const struct {
    const char *meaning;
    bool can_be_supplied;
} protections[] = {
    [PROTECTION_USER] = {"running the workload as the given user, with no capabilities", true},
    [PROTECTION_ALLOWLIST] = {"the syscall allowlist", true},
    [PROTECTION_ARGUMENTS] =
        {"the rules on syscall arguments, which keep setuid files out of shared folders, "
         "and the caller's own seccomp profile",
         false},
    [PROTECTION_WATCHING] = {"logging denied calls, programs started and network attempts", false},
};

static bool is_supplied(const struct delegate *delegate, enum protection protection)
{
    return protections[protection].can_be_supplied &&
           strings_contain(delegate->supplies, protection_names[protection]);
}

int check_delegate(struct plan *plan)
{
    const struct policy *policy = plan->request.policy;
    const struct delegate *delegate = &policy->delegate;
    if (!delegate->path)
        return 0;
    if (!policy->harden || plan->spec.namespaces[NS_USER].wanted)
        return fail("refused: the delegate %s needs root, a hardening policy and no user namespace",
                    delegate->path);
    for (enum protection protection = 0; protection_names[protection]; protection++) {
        const char *name = protection_names[protection];
        if (is_supplied(delegate, protection))
            continue;
        if (!strings_contain(delegate->waive, name))
            return fail(
                "refused: the delegate %s lacks %s (%s); list it in the policy's delegate.waive%s",
                delegate->path, name, protections[protection].meaning,
                protections[protection].can_be_supplied ? " or, if it has it, in delegate.supplies"
                                                        : "");
        CHANGE(plan, arena_format("protections.%s", name), "on", "waived", "the delegate lacks it");
    }
    plan->delegate = delegate;
    plan->inside_is_hidden = true;
    plan->logs_programs = false;
    plan->delegate_filters = is_supplied(delegate, PROTECTION_ALLOWLIST);
    return 0;
}
