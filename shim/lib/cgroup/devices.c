/* Which devices a group may use: lists on v1, an eBPF program on v2. */
#include <inttypes.h>
#include <linux/bpf.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "lib/cgroup/configure.h"
#include "lib/cgroup/folders.h"

enum {
    ANY = -1,
    ALL_ACCESS = BPF_DEVCG_ACC_READ | BPF_DEVCG_ACC_WRITE | BPF_DEVCG_ACC_MKNOD,
};

struct access_rule {
    bool allow;
    int32_t type, major, minor; /* each may be ANY */
    int32_t access;
};

static bool read_number(struct maybe number, int32_t *out)
{
    *out = number.set ? (int32_t)number.value : ANY;
    return !number.set || (number.value >= ANY && number.value <= INT32_MAX);
}

static int read_rule(const struct device_rule *given, struct access_rule *rule)
{
    const char *type = given->type && *given->type ? given->type : "a";
    const char *access = given->access && *given->access ? given->access : "rwm";
    if (!TEXT_IS_ONE_OF(type, "a", "b", "c"))
        return fail("a device rule's type is a, b or c, not \"%s\"", type);
    if (access[strspn(access, "rwm")])
        return fail("a device rule's access is letters of \"rwm\", not \"%s\"", access);
    if (!read_number(given->major, &rule->major) || !read_number(given->minor, &rule->minor))
        return fail("a device rule's major or minor number is out of range");
    rule->allow = given->allow;
    rule->type = *type == 'a' ? ANY : BPF_DEVCG_DEV_CHAR;
    if (*type == 'b')
        rule->type = BPF_DEVCG_DEV_BLOCK;
    rule->access = (strchr(access, 'r') ? BPF_DEVCG_ACC_READ : 0) |
                   (strchr(access, 'w') ? BPF_DEVCG_ACC_WRITE : 0) |
                   (strchr(access, 'm') ? BPF_DEVCG_ACC_MKNOD : 0);
    return 0;
}

static bool covers_everything(const struct access_rule *rule)
{
    return rule->type == ANY && rule->major == ANY && rule->minor == ANY &&
           rule->access == ALL_ACCESS;
}

static const char *v1_number(int32_t number)
{
    return number == ANY ? "*" : arena_format("%" PRId32, number);
}

static int write_v1_line(int list, char type, const struct access_rule *rule)
{
    const char *line = arena_format(
        "%c %s:%s %s%s%s", type, v1_number(rule->major), v1_number(rule->minor),
        rule->access & BPF_DEVCG_ACC_READ ? "r" : "", rule->access & BPF_DEVCG_ACC_WRITE ? "w" : "",
        rule->access & BPF_DEVCG_ACC_MKNOD ? "m" : "");
    if (write_all(list, line, strlen(line)) < 0)
        return fail_errno("cannot %s the devices \"%s\"", rule->allow ? "allow" : "deny", line);
    return 0;
}

static int write_v1_rule(int list, const struct access_rule *rule)
{
    /* The kernel reads "a" as everything, whatever follows it. */
    if (covers_everything(rule))
        return write_v1_line(list, 'a', rule);
    if (rule->type != BPF_DEVCG_DEV_CHAR && write_v1_line(list, 'b', rule) < 0)
        return -1;
    return rule->type != BPF_DEVCG_DEV_BLOCK ? write_v1_line(list, 'c', rule) : 0;
}

static int restrict_v1(const char *folder, device_rules rules)
{
    if (!folder)
        return fail("cannot restrict devices: this host has no devices cgroup");
    AUTO_CLOSE int allowed = cgroup_folder_open(folder, "devices.allow", O_WRONLY);
    AUTO_CLOSE int denied = cgroup_folder_open(folder, "devices.deny", O_WRONLY);
    if (allowed < 0 || denied < 0)
        return fail_errno("restrict devices in %s", folder);
    EACH(given, rules) {
        struct access_rule rule;
        if (read_rule(given, &rule) < 0 || write_v1_rule(rule.allow ? allowed : denied, &rule) < 0)
            return -1;
    }
    return 0;
}

enum {
    VERDICT = BPF_REG_0,
    REQUEST = BPF_REG_1,   /* struct bpf_cgroup_dev_ctx */
    UNDECIDED = BPF_REG_2, /* the kinds of access asked for that no rule has allowed yet */
    SCRATCH = BPF_REG_3,
};

typedef LIST(struct bpf_insn) device_program;

static void emit(device_program *program, uint8_t code, uint8_t target, int32_t operand)
{
    *LIST_ADD(program) = (struct bpf_insn){.code = code, .dst_reg = target, .imm = operand};
}

static void emit_load(device_program *program, uint8_t target, int16_t offset)
{
    *LIST_ADD(program) = (struct bpf_insn){
        .code = BPF_LDX | BPF_MEM | BPF_W, .dst_reg = target, .src_reg = REQUEST, .off = offset};
}

static void emit_verdict(device_program *program, bool allow)
{
    emit(program, BPF_ALU64 | BPF_MOV, VERDICT, allow);
    emit(program, BPF_JMP | BPF_EXIT, 0, 0);
}

/* Skips the rule unless the request's field, masked, is `wanted`. */
static void emit_match(device_program *program, int16_t field, int32_t mask, int32_t wanted)
{
    if (wanted == ANY)
        return;
    emit_load(program, SCRATCH, field);
    if (mask)
        emit(program, BPF_ALU | BPF_AND, SCRATCH, mask);
    emit(program, BPF_JMP | BPF_JNE, SCRATCH, wanted);
}

static void emit_rule(device_program *program, const struct access_rule *rule)
{
    size_t start = program->count;
    emit_match(program, offsetof(struct bpf_cgroup_dev_ctx, access_type), 0xffff, rule->type);
    emit_match(program, offsetof(struct bpf_cgroup_dev_ctx, major), 0, rule->major);
    emit_match(program, offsetof(struct bpf_cgroup_dev_ctx, minor), 0, rule->minor);
    if (rule->allow) {
        emit(program, BPF_ALU | BPF_AND, UNDECIDED, ALL_ACCESS & ~rule->access);
        emit(program, BPF_JMP | BPF_JNE, UNDECIDED, 0);
    } else {
        *LIST_ADD(program) = (struct bpf_insn){
            .code = BPF_ALU | BPF_MOV | BPF_X, .dst_reg = SCRATCH, .src_reg = UNDECIDED};
        emit(program, BPF_ALU | BPF_AND, SCRATCH, rule->access);
        emit(program, BPF_JMP | BPF_JEQ, SCRATCH, 0);
    }
    emit_verdict(program, rule->allow);
    /* Every jump leads to the next rule. */
    for (size_t i = start; i + 1 < program->count; i++)
        if (BPF_CLASS(program->items[i].code) == BPF_JMP)
            program->items[i].off = (int16_t)(program->count - i - 1);
}

/* The last rule comes first, since it overrides the others. What no rule covers is allowed, as on
 * v1; the programs of the group's ancestors still apply. */
static int devices_compile(device_rules rules, device_program *out)
{
    emit_load(out, UNDECIDED, offsetof(struct bpf_cgroup_dev_ctx, access_type));
    emit(out, BPF_ALU | BPF_RSH, UNDECIDED, 16);
    for (size_t i = rules.count; i-- > 0;) {
        struct access_rule rule;
        if (read_rule(&rules.items[i], &rule) < 0)
            return -1;
        if (covers_everything(&rule)) {
            emit_verdict(out, rule.allow);
            return 0;
        }
        emit_rule(out, &rule);
    }
    emit_verdict(out, true);
    return 0;
}

static int restrict_v2(const char *folder, device_rules rules)
{
    device_program program = {0};
    if (devices_compile(rules, &program) < 0)
        return -1;
    /* The kernel wants every unused byte to be zero, which an initializer does not promise. */
    union bpf_attr request;
    memset(&request, 0, sizeof request);
    request.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    request.insns = (uintptr_t)program.items;
    request.insn_cnt = (uint32_t)program.count;
    request.license = (uintptr_t) "";
    AUTO_CLOSE int loaded = (int)syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof request);
    if (loaded < 0)
        return fail_errno("cannot restrict devices: load the filter");
    AUTO_CLOSE int group = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    memset(&request, 0, sizeof request);
    request.target_fd = (uint32_t)group;
    request.attach_bpf_fd = (uint32_t)loaded;
    request.attach_type = BPF_CGROUP_DEVICE;
    request.attach_flags = BPF_F_ALLOW_MULTI;
    if (group < 0 || syscall(SYS_bpf, BPF_PROG_ATTACH, &request, sizeof request) < 0)
        return fail_errno("cannot restrict devices: attach the filter to %s", folder);
    return 0;
}

int devices_restrict(const struct cgroups *cgroups, device_rules rules)
{
    if (!rules.count || geteuid() != 0)
        return 0;
    const char *lists = folder_v1(cgroups, "devices");
    return !lists && cgroups->unified ? restrict_v2(cgroups->unified, rules)
                                      : restrict_v1(lists, rules);
}
