/* What runs the code: a WebAssembly engine, and under a signing policy nothing but what is signed.
 */
#include <linux/mount.h>
#include <string.h>

#include "base/path.h"
#include "decide/harden/steps.h"

static const char *const system_programs[] = {"/usr", "/bin", "/sbin", "/lib", "/lib64", NULL};

static bool is_module(strings args)
{
    return args.count && text_ends_with(args.items[0], ".wasm");
}

static void add_host_view(struct plan *plan, const char *path)
{
    struct file_facts source;
    if (plan->request.host->look(path, &source) < 0)
        return;
    struct mount mount = {
        .kind = MOUNT_BIND, .source = source.path, .recursive = true, .host_view = true};
    mount.destination = real_destination(plan, path);
    mount.tree_flags.set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
    *LIST_ADD(&plan->spec.mounts) = mount;
    CHANGE(plan, arena_format("mounts[%s]", mount.destination), "the image's",
           "the host's, read-only", "for the WebAssembly engine");
}

/* The engine runs inside, where an image with one module has neither it nor its libraries. */
static int add_wasm_engine(struct plan *plan)
{
    static const char *const libraries[] = {"/usr/lib", "/usr/lib64", "/lib", "/lib64"};
    const char *engine = plan->request.policy->wasm_engine.items[0];
    struct file_facts file;
    if (engine[0] != '/' || plan->request.host->look(engine, &file) < 0)
        return fail("the policy's wasm.engine, %s, is not a program on this host", engine);
    plan->wasm_engine = file.path;

    bool has_system = !plan->spec.root.path; /* `sandbox` shows the host's already */
    for (size_t i = 0; !has_system && i < COUNT_OF(libraries); i++)
        add_host_view(plan, libraries[i]);
    if (!has_system || !path_within_any(file.path, system_programs))
        add_host_view(plan, file.path);
    if (!path_within_any(file.path, system_programs))
        add_host_view(plan, path_from(path_parent(path_parent(file.path)), "lib"));
    return 0;
}

static int refuse_supplied_programs(const struct plan *plan)
{
    EACH(mount, plan->spec.mounts) {
        bool callers = mount->kind == MOUNT_BIND && !mount->host_view;
        if (callers && (path_within_any(mount->destination, system_programs) ||
                        (path_within(mount->destination, "/etc") &&
                         !text_equal(mount->destination, "/etc/hostname"))))
            return fail("refused: the policy starts only signed code, and the mount on %s could "
                        "bring in other code",
                        mount->destination);
    }
    return 0;
}

int add_code_mounts(struct plan *plan)
{
    const struct policy *policy = plan->request.policy;
    if (policy->signing_keys.count && refuse_supplied_programs(plan) < 0)
        return -1;
    /* A delegate makes its own /dev, so there the folder has to be a mount to be passed on. */
    if (policy->signing_keys.count && policy->delegate.path)
        *LIST_ADD(&plan->spec.mounts) = tmpfs_mount(VERIFIED_CODE_FOLDER, STRINGS("mode=755"));
    return is_module(plan->main.asked_args) && policy->wasm_engine.count ? add_wasm_engine(plan)
                                                                         : 0;
}

bool needs_signature(const struct plan *plan, const struct launch_process *run)
{
    bool only_pauses = plan->caller.pod_holder && run->asked_args.count == 1 &&
                       text_equal(run->asked_args.items[0], "/pause");
    return plan->request.policy->signing_keys.count && !only_pauses;
}

int require_signed_code(struct launch_process *run)
{
    static const char *const harmless[] = {"LANG", "LC_ALL", "TERM", "TZ", "HOSTNAME", NULL};
    const struct code_place *code = &run->code;
    struct process *process = &run->process;
    if (code->source == CODE_NONE || !code->alone)
        return fail("refused: the policy starts only signed code, and this command is not one "
                    "interpreter with one piece of code");
    if (code->source == CODE_STDIN && process->terminal)
        return fail(
            "refused: the policy starts only signed code, and what is typed has no signature");
    if (code->source != CODE_SCRIPT && !run->signature)
        return fail(NO_SIGNATURE);
    const char *interpreter = process->args.items[0];
    if (!is_module(process->args) && strchr(interpreter, '/') &&
        (interpreter[0] != '/' || strstr(interpreter, "..") ||
         !path_within_any(interpreter, system_programs)))
        return fail("refused: the policy starts only signed code, so the interpreter must be the "
                    "system's, not %s",
                    interpreter);

    /* Nothing that the caller sets may make the interpreter load something else first. */
    strings env = STRINGS("PATH=" STANDARD_PATH, "PYTHONSAFEPATH=1", "PYTHONNOUSERSITE=1");
    EACH(entry, process->env)
        if (text_after(*entry, "AGENTSBX_") || text_among(env_name(*entry), harmless))
            strings_add(&env, *entry);
    note_change(&run->verdict, "process.env", "the caller's", "fixed",
                "a variable could load unsigned code");
    process->env = env;
    run->must_be_signed = true;

    if (code->source == CODE_SCRIPT) {
        run->verified_copy =
            arena_format(VERIFIED_CODE_FOLDER "/%u/%s", run->number, path_name(code->text));
        process->args = (strings){0};
        strings_extend(&process->args, run->asked_args);
        process->args.items[code->index] = run->verified_copy;
    }
    return 0;
}

int run_module_on_engine(const struct plan *plan, struct launch_process *run)
{
    struct process *process = &run->process;
    strings template = plan->request.policy->wasm_engine;
    if (!is_module(run->asked_args))
        return 0;
    if (!plan->wasm_engine)
        return fail("refused: %s is a WebAssembly module, and %s", run->asked_args.items[0],
                    template.count ? "the engine is only in sandboxes whose main program is one"
                                   : "the policy names no engine in wasm.engine");
    /* Absolute, so that an engine cannot take it for an option or for a package to download. */
    const char *module = path_from(process->cwd, process->args.items[0]);
    strings args = STRINGS(plan->wasm_engine);
    for (size_t i = 1; i < template.count; i++) {
        const char *word = template.items[i];
        strings_add(&args, text_equal(word, "{module}") ? module
                           : text_equal(word, "{cwd}")  ? process->cwd
                                                        : word);
    }
    if (!strings_contain(template, "{module}"))
        strings_add(&args, module);
    strings_extend(&args, strings_from(process->args.items + 1));
    note_change(&run->verdict, "process.args", "a WebAssembly module", plan->wasm_engine,
                "the policy's wasm.engine");
    process->args = args;
    return 0;
}

const char *const rule_place_names[] = {
    [RULE_IN_ARGS] = "args",       [RULE_IN_CODE] = "code",       [RULE_IN_STDIN] = "stdin",
    [RULE_IN_SYSCALL] = "syscall", [RULE_IN_NETWORK] = "network",
};

const char *rule_objection(const struct rule *rule, enum rule_place place, bool started)
{
    static const char *const subjects[] = {
        [RULE_IN_ARGS] = "the command line",     [RULE_IN_CODE] = "the code",
        [RULE_IN_STDIN] = "the input",           [RULE_IN_SYSCALL] = "the system call ",
        [RULE_IN_NETWORK] = "a network attempt",
    };
    if (rule->action < RULE_REFUSE)
        return NULL;
    return arena_format("%s: %s%s matches the policy's rule \"%s\"",
                        started ? "stopped" : "refused", subjects[place],
                        place == RULE_IN_SYSCALL ? rule->syscall : "", rule->name);
}
