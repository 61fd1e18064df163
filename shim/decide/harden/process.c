/* One process, the main one or an exec: its privileges, its environment and its code. */
#include <stdlib.h>
#include <string.h>

#include "base/path.h"
#include "base/units.h"
#include "decide/harden/steps.h"

static void drop_privileges(const struct plan *plan, struct launch_process *run)
{
    struct process *process = &run->process;
    const struct capabilities *asked = &process->capabilities;
    size_t count = asked->bounding.count > asked->permitted.count ? asked->bounding.count
                                                                  : asked->permitted.count;
    if (count)
        note_change(&run->verdict, "process.capabilities", arena_format("%zu", count), "none",
                    "no root");
    if (!process->no_new_privileges)
        note_change(&run->verdict, "process.noNewPrivileges", "false", "true", "no root");
    if (process->scheduler.set || process->io_priority.set)
        note_change(&run->verdict, "process.scheduler", "set", "left out",
                    "no priority over the host");
    process->capabilities = (struct capabilities){0};
    process->no_new_privileges = true;
    process->scheduler = (struct scheduler){0};
    process->io_priority = (struct maybe){0};

    /* The kubelet ranks Pods by this. Elsewhere it would only turn the OOM killer on the host. */
    int64_t lowest = plan->caller.pod_id ? -998 : 0;
    if (process->oom_score_adj.set && process->oom_score_adj.value < lowest) {
        note_change(&run->verdict, "process.oomScoreAdj", "below the lowest allowed",
                    arena_format("%d", (int)lowest), "the memory limit ends a run");
        process->oom_score_adj.value = lowest;
    }
    if (!process->oom_score_adj.set && plan->caller.engine != ENGINE_SANDBOX)
        process->oom_score_adj = (struct maybe){true, 0}; /* and not the engine's own */
}

/* The variables that make a program at home, each only where the caller's will not do. */
static strings added_variables(const struct plan *plan, const struct process *process,
                               bool was_root)
{
    strings added = {0};
    bool main_user = process->user.uid == plan->main.process.user.uid;
    const char *home = env_get(process->env, "HOME");
    if (!home || text_equal(home, env_get(plan->request.spec->process.env, "HOME")))
        strings_add(&added, arena_format("HOME=%s", main_user ? plan->home : "/tmp"));
    static const char *const user_variables[] = {"USER", "LOGNAME"};
    for (size_t i = 0; i < COUNT_OF(user_variables); i++) {
        const char *name = env_get(process->env, user_variables[i]);
        if (!name || (was_root && text_equal(name, "root")))
            strings_add(&added, arena_format("%s=%s", user_variables[i],
                                             main_user ? plan->user_name : "sandbox"));
    }

    /* Libraries size their pools by the host's cores, and then crawl or hit the process limit. */
    static const char *const pools[] = {"OMP_NUM_THREADS",   "OPENBLAS_NUM_THREADS",
                                        "MKL_NUM_THREADS",   "NUMEXPR_NUM_THREADS",
                                        "RAYON_NUM_THREADS", "GOMAXPROCS"};
    uint64_t cpus = plan->main.limits[LIMIT_CPUS];
    uint64_t threads = cpus / 1000 < plan->request.host->cpu_count ? (cpus + 999) / 1000
                                                                   : plan->request.host->cpu_count;
    for (size_t i = 0; cpus != UNLIMITED && i < COUNT_OF(pools); i++)
        if (!env_get(process->env, pools[i]))
            strings_add(&added, arena_format("%s=%s", pools[i], format_count(threads)));

    /* AddressSanitizer's leak check needs ptrace, and without it ends the program before its output
     * is flushed. A caller who asks for the check gets that failure. */
    const char *sanitizer = env_get(process->env, "ASAN_OPTIONS");
    if (!policy_allows_call(plan->request.policy, "ptrace") &&
        !(sanitizer && strstr(sanitizer, "detect_leaks=")))
        strings_add(&added, arena_format("ASAN_OPTIONS=detect_leaks=0%s%s", sanitizer ? ":" : "",
                                         sanitizer ? sanitizer : ""));

    /* git refuses a repository of another user's, which the image's would not have been to root. */
    if (was_root && plan->spec.root.path && !env_get(process->env, "GIT_CONFIG_COUNT"))
        strings_extend(&added, STRINGS("GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=safe.directory",
                                       "GIT_CONFIG_VALUE_0=*"));
    /* tini, which is Docker's --init too, prints a warning unless it is PID 1 or has this. */
    if (plan->caller.engine != ENGINE_SANDBOX)
        strings_add(&added, "TINI_SUBREAPER=1");
    if (plan->egress.wanted)
        strings_extend(&added, egress_environment(plan->request.id, own_hostname(plan)));
    return added;
}

static void set_environment(const struct plan *plan, struct launch_process *run, bool was_root)
{
    const struct policy *policy = plan->request.policy;
    strings added = added_variables(plan, &run->process, was_root);
    strings env = {0};
    strings dropped = {0};
    EACH(entry, run->process.env) {
        if (policy->drop_credentials && !text_after(*entry, "AGENTSBX_") &&
            env_is_credential(*entry, policy->masks))
            strings_add(&dropped, env_name(*entry));
        else if (!env_get(added, env_name(*entry)))
            strings_add(&env, *entry);
    }
    strings names = {0};
    EACH(entry, added)
        if (!strings_contain(run->process.env, *entry))
            strings_add(&names, env_name(*entry));
    strings_extend(&env, added);
    run->process.env = env;

    if (dropped.count)
        note_change(&run->verdict, "process.env", strings_join(dropped, " "), "left out",
                    "they look like credentials");
    if (names.count)
        note_change(&run->verdict, "process.env", "unset or unusable", strings_join(names, " "),
                    "ordinary programs rely on them");
}

static int by_name_then_place(const void *left, const void *right)
{
    const char *const *a = *(const char *const *const *)left;
    const char *const *b = *(const char *const *const *)right;
    int order = strncmp(*a, *b, strcspn(*a, "=") + 1);
    return order ? order : a < b ? -1 : 1;
}

/* The last entry of each name. Programs disagree on which of two would count. */
static strings without_repeats(strings env)
{
    strings copy = {0};
    strings_extend(&copy, env);
    const char ***sorted = arena_alloc(copy.count, sizeof *sorted);
    for (size_t i = 0; i < copy.count; i++)
        sorted[i] = &copy.items[i];
    qsort(sorted, copy.count, sizeof *sorted, by_name_then_place);
    for (size_t i = 1; i < copy.count; i++)
        if (strncmp(*sorted[i - 1], *sorted[i], strcspn(*sorted[i], "=") + 1) == 0)
            *sorted[i - 1] = NULL;

    strings kept = {0};
    EACH(entry, copy)
        if (*entry)
            strings_add(&kept, *entry);
    return kept;
}

static int harden_process(const struct plan *plan, pairs annotations, bool was_root,
                          size_t preserved_fds, struct launch_process *run)
{
    const struct policy *policy = plan->request.policy;
    struct process *process = &run->process;
    process->env = without_repeats(process->env);
    run->code = code_locate(process->args);
    run->session = caller_setting(annotations, process->env, "session", "AGENTSBX_SESSION");
    run->signature = caller_setting(annotations, process->env, "signature", "AGENTSBX_SIGNATURE");
    if (!run->session)
        run->session = plan->caller.session;
    run->code_can_be_refused = rules_stop_code(policy->rules);
    /* An engine's stream is for this process alone. A terminal's keys must never wait. */
    run->lends_input = plan->caller.engine == ENGINE_SANDBOX && !process->terminal;
    if (!policy->harden) {
        /* The specification has a container be created and started whatever its program is. */
        run->starts_without_program = !run->number;
        if (!env_get(process->env, "HOME")) {
            const char *home = image_home(plan, process->user.uid);
            strings_add(&process->env, arena_format("HOME=%s", home ? home : "/"));
        }
        return 0;
    }

    if (preserved_fds)
        return fail("refused: --preserve-fds would hand the workload descriptors of the host's");
    drop_privileges(plan, run);
    if (limit_process(plan, annotations, run->number != 0, run) < 0)
        return -1;
    if (needs_signature(plan, run) && require_signed_code(run) < 0)
        return -1;
    set_environment(plan, run, was_root);
    return run_module_on_engine(plan, run);
}

int harden_main_process(struct plan *plan)
{
    return harden_process(plan, plan->spec.annotations, plan->root_replaced,
                          plan->request.preserved_fds, &plan->main);
}

int harden_exec(const struct plan *sandbox, const struct process *asked, size_t preserved_fds,
                unsigned number, struct launch_process *out)
{
    const struct process *main = &sandbox->main.process;
    *out = (struct launch_process){.number = number, .process = *asked, .asked_args = asked->args};
    memcpy(out->limits, sandbox->main.limits, sizeof out->limits);
    if (!asked->apparmor_profile)
        out->process.apparmor_profile = main->apparmor_profile;
    if (!asked->selinux_label)
        out->process.selinux_label = main->selinux_label;
    bool was_root = sandbox->request.policy->harden &&
                    choose_user(sandbox->request.policy, &out->process.user, &out->verdict);
    return find_host_ids(sandbox, out) < 0
               ? -1
               : harden_process(sandbox, (pairs){0}, was_root, preserved_fds, out);
}
