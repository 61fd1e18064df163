#include "lib/kernel/filter.h"

#include <ctype.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"

/*
 * Stacked filters will not do: the kernel ranks a caller's ERRNO above our NOTIFY, which would hide
 * denials from the log. So each profile is compiled on its own and the programs are joined, with
 * this placeholder result rewritten as a jump to the next one.
 */
#define ACTION_NEXT SCMP_ACT_TRACE(0xffff)

enum {
    SYSCALL_NUMBERS = 1024
};

/* Calls that are newer than some libseccomp in use. They have one number on every architecture. */
static const struct {
    const char *name;
    int number;
} recent_calls[] = {
    {"cachestat", 451},     {"fchmodat2", 452},     {"map_shadow_stack", 453}, {"futex_wake", 454},
    {"futex_wait", 455},    {"futex_requeue", 456}, {"statmount", 457},        {"listmount", 458},
    {"mseal", 462},         {"setxattrat", 463},    {"getxattrat", 464},       {"listxattrat", 465},
    {"removexattrat", 466},
};

/* Negative for a call that only other architectures have; __NR_SCMP_ERROR for an unknown one. */
static int resolve(const char *name)
{
    int number = seccomp_syscall_resolve_name(name);
    for (size_t i = 0; number == __NR_SCMP_ERROR && i < COUNT_OF(recent_calls); i++)
        if (text_equal(name, recent_calls[i].name))
            number = recent_calls[i].number;
    return number;
}

bool syscall_is_known(const char *name)
{
    return resolve(name) != __NR_SCMP_ERROR;
}

int syscall_number(const char *name)
{
    int number = resolve(name);
    return number >= 0 && number < SYSCALL_NUMBERS ? number : -1;
}

const char *syscall_name(int number)
{
    char *found = number < 0 ? NULL : seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);
    const char *name = found ? arena_text(found) : NULL;
    free(found);
    for (size_t i = 0; !name && i < COUNT_OF(recent_calls); i++)
        if (number == recent_calls[i].number)
            name = recent_calls[i].name;
    return name;
}

const char *filter_library_version(void)
{
    const struct scmp_version *version = seccomp_version();
    return arena_format("%u.%u.%u", version->major, version->minor, version->micro);
}

/* One profile on its way to BPF. */
struct stage {
    scmp_filter_ctx context;
    uint32_t fallback;
    size_t rules;
};

static void stage_free(struct stage *stage)
{
    seccomp_release(stage->context);
}
#define AUTO_STAGE __attribute__((cleanup(stage_free)))

static uint32_t action_code(enum filter_action action, struct maybe error)
{
    /* One short of the placeholder's value, which no profile can then spell. */
    uint32_t data = !error.set ? EPERM : (uint64_t)error.value < 0xfffe ? error.value : 0xfffe;
    const uint32_t codes[] = {
        [FILTER_ALLOW] = SCMP_ACT_ALLOW,
        [FILTER_LOG] = SCMP_ACT_LOG,
        [FILTER_ERRNO] = SCMP_ACT_ERRNO(data),
        [FILTER_TRACE] = SCMP_ACT_TRACE(data),
        [FILTER_TRAP] = SCMP_ACT_TRAP,
        [FILTER_KILL_THREAD] = SCMP_ACT_KILL_THREAD,
        [FILTER_KILL_PROCESS] = SCMP_ACT_KILL_PROCESS,
        [FILTER_REFUSE] = SCMP_ACT_NOTIFY,
    };
    return codes[action];
}

static int stage_begin(struct stage *stage, uint32_t fallback, uint32_t foreign_calls)
{
    /* Every supported kernel has level 5, so libseccomp need not probe for it. */
    seccomp_api_set(5);
    *stage = (struct stage){seccomp_init(fallback), fallback, 0};
    if (!stage->context || seccomp_attr_set(stage->context, SCMP_FLTATR_ACT_BADARCH, foreign_calls))
        return fail("libseccomp refused the default action of a syscall filter");
    return 0;
}

static int add_conditions(struct stage *stage, uint32_t action, int number,
                          const struct condition *conditions, size_t count)
{
    static const enum scmp_compare operators[] = {
        [COMPARE_NE] = SCMP_CMP_NE,
        [COMPARE_LT] = SCMP_CMP_LT,
        [COMPARE_LE] = SCMP_CMP_LE,
        [COMPARE_EQ] = SCMP_CMP_EQ,
        [COMPARE_GE] = SCMP_CMP_GE,
        [COMPARE_GT] = SCMP_CMP_GT,
        [COMPARE_MASKED_EQ] = SCMP_CMP_MASKED_EQ,
    };
    struct scmp_arg_cmp *compared = arena_alloc(count, sizeof *compared);
    for (size_t i = 0; i < count; i++)
        compared[i] = (struct scmp_arg_cmp){conditions[i].index, operators[conditions[i].op],
                                            conditions[i].value, conditions[i].value_two};
    stage->rules++;
    errno = -seccomp_rule_add_array(stage->context, action, number, (unsigned)count, compared);
    return errno ? -1 : 0;
}

static int stage_add(struct stage *stage, uint32_t action, const char *name, int number,
                     condition_list conditions)
{
    if (action == stage->fallback)
        return 0;
    /* Engines' profiles rely on runc's reading: two conditions on one argument mean "either". */
    unsigned seen = 0;
    bool either = false;
    EACH(condition, conditions) {
        either |= seen >> condition->index & 1;
        seen |= 1U << condition->index;
    }
    int result =
        either ? 0 : add_conditions(stage, action, number, conditions.items, conditions.count);
    for (size_t i = 0; either && result == 0 && i < conditions.count; i++)
        result = add_conditions(stage, action, number, &conditions.items[i], 1);
    return result < 0 ? fail_errno("add the seccomp rule for %s", name) : 0;
}

static int stage_append(const struct stage *stage, struct buffer *program)
{
    /* A binary tree loads and runs faster than a list, but libseccomp garbles a tiny one. */
    if (stage->rules > 32 && seccomp_attr_set(stage->context, SCMP_FLTATR_CTL_OPTIMIZE, 2) < 0)
        return fail("libseccomp cannot build a binary tree");
    size_t start = program->size / sizeof(struct sock_filter);
    AUTO_CLOSE int file = memfd_create("filter", MFD_CLOEXEC);
    if (file < 0 || seccomp_export_bpf(stage->context, file) < 0 || lseek(file, 0, SEEK_SET) < 0 ||
        read_all(file, BPF_MAXINSNS * sizeof(struct sock_filter), program) < 0)
        return fail("cannot compile the syscall filter; the seccomp profile may be too large");

    struct sock_filter *code = (struct sock_filter *)program->data;
    size_t end = program->size / sizeof *code;
    for (size_t i = start; i < end; i++)
        if (code[i].code == (BPF_RET | BPF_K) && code[i].k == ACTION_NEXT)
            code[i] = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (uint32_t)(end - i - 1));
    return 0;
}

/* Skips the names that `number_of` does not know and, if `only` is given, the calls not in it. */
static int append_rules(struct stage *stage, const struct seccomp_profile *profile,
                        int (*number_of)(const char *name), const bool *only,
                        struct buffer *program)
{
    EACH(rule, profile->rules) {
        uint32_t action = action_code(rule->action, rule->error);
        EACH(name, rule->names) {
            int number = number_of(*name);
            if (number != __NR_SCMP_ERROR && (!only || only[number]) &&
                stage_add(stage, action, *name, number, rule->conditions) < 0)
                return -1;
        }
    }
    return stage_append(stage, program);
}

static int append_guards(const struct seccomp_profile *guards, struct buffer *program)
{
    /* This comes first, so it is what turns away i386 and x32 calls. */
    AUTO_STAGE struct stage stage;
    if (stage_begin(&stage, ACTION_NEXT, SCMP_ACT_ERRNO(ENOSYS)) < 0)
        return -1;
    return append_rules(&stage, guards, syscall_number, NULL, program);
}

/* Which calls the caller's profile might object to. The rest need not pass through it. */
static void find_contested(const struct seccomp_profile *caller, bool contested[SYSCALL_NUMBERS])
{
    bool objected[SYSCALL_NUMBERS] = {false};
    bool granted[SYSCALL_NUMBERS] = {false};
    EACH(rule, caller->rules) {
        EACH(name, rule->names) {
            int number = syscall_number(*name);
            if (number >= 0 && rule->action != FILTER_ALLOW)
                objected[number] = true;
            else if (number >= 0 && !rule->conditions.count)
                granted[number] = true;
        }
    }
    bool open = caller->default_action == FILTER_ALLOW;
    for (int number = 0; number < SYSCALL_NUMBERS; number++)
        contested[number] = caller->set && (objected[number] || !(open || granted[number]));
}

/* Marks in `passed_on` the calls that it leaves to the caller's profile. */
static int append_allowlist(const struct syscall_plan *plan, bool passed_on[SYSCALL_NUMBERS],
                            struct buffer *program)
{
    const struct seccomp_profile *list = &plan->allowlist;
    bool contested[SYSCALL_NUMBERS];
    bool named[SYSCALL_NUMBERS] = {false};
    find_contested(&plan->caller, contested);

    AUTO_STAGE struct stage stage;
    if (stage_begin(&stage, action_code(list->default_action, list->default_error),
                    SCMP_ACT_ERRNO(ENOSYS)) < 0)
        return -1;
    EACH(rule, list->rules) {
        EACH(name, rule->names) {
            int number = syscall_number(*name);
            if (number < 0 || (named[number] && !rule->conditions.count))
                continue;
            named[number] = true;
            passed_on[number] = contested[number] && rule->action == FILTER_ALLOW;
            uint32_t action =
                passed_on[number] ? ACTION_NEXT : action_code(rule->action, rule->error);
            if (stage_add(&stage, action, *name, number, rule->conditions) < 0)
                return -1;
        }
    }
    return stage_append(&stage, program);
}

static int add_architectures(struct stage *stage, strings names)
{
    EACH(name, names) {
        const char *suffix = text_after(*name, "SCMP_ARCH_");
        char *lower = arena_text(suffix ? suffix : "");
        for (char *at = lower; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        uint32_t token = seccomp_arch_resolve_name(lower);
        int result = token ? seccomp_arch_add(stage->context, token) : -EINVAL;
        if (result < 0 && result != -EEXIST)
            return fail("the seccomp architecture %s is not supported here", *name);
    }
    return 0;
}

/* `only` is NULL when the caller's profile stands alone. Unknown names are skipped, as runc does.
 */
static int append_caller(const struct seccomp_profile *caller, const bool *only,
                         struct buffer *program)
{
    AUTO_STAGE struct stage stage;
    if (stage_begin(&stage, action_code(caller->default_action, caller->default_error),
                    SCMP_ACT_KILL_PROCESS) < 0 ||
        (!only && add_architectures(&stage, caller->architectures) < 0))
        return -1;
    return append_rules(&stage, caller, only ? syscall_number : seccomp_syscall_resolve_name, only,
                        program);
}

int filter_compile(const struct syscall_plan *plan, struct filter *out)
{
    AUTO_BUFFER struct buffer program = {0};
    bool passed_on[SYSCALL_NUMBERS] = {false};
    bool listed = plan->allowlist.set;
    if ((plan->guards.set && append_guards(&plan->guards, &program) < 0) ||
        (listed && append_allowlist(plan, passed_on, &program) < 0) ||
        (plan->caller.set && append_caller(&plan->caller, listed ? passed_on : NULL, &program) < 0))
        return -1;
    return filter_from_bytes(plan, program.data, program.size, out);
}

int filter_from_bytes(const struct syscall_plan *plan, const char *bytes, size_t size,
                      struct filter *out)
{
    *out = (struct filter){(void *)arena_copy(bytes, size), size / sizeof *out->code, 0};
    if (size % sizeof *out->code || out->length > BPF_MAXINSNS)
        return fail("the seccomp profile is too large for the kernel");
    if (plan->allowlist.default_action == FILTER_REFUSE)
        out->flags |= SECCOMP_FILTER_FLAG_NEW_LISTENER;
    if (strings_contain(plan->caller.flags, "SECCOMP_FILTER_FLAG_LOG"))
        out->flags |= SECCOMP_FILTER_FLAG_LOG;
    if (strings_contain(plan->caller.flags, "SECCOMP_FILTER_FLAG_SPEC_ALLOW"))
        out->flags |= SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    return 0;
}

int filter_load(const struct filter *filter, int *listener)
{
    *listener = -1;
    if (!filter->length)
        return 0;
    struct sock_fprog program = {(unsigned short)filter->length, filter->code};
    int result = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, filter->flags, &program);
    if (result < 0)
        return fail_errno("load the syscall filter");
    if (filter->flags & SECCOMP_FILTER_FLAG_NEW_LISTENER)
        *listener = result;
    return 0;
}
