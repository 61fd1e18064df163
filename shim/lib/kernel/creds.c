#include "lib/kernel/creds.h"

#include <ctype.h>
#include <grp.h>
#include <linux/securebits.h>
#include <stdlib.h>
#include <sys/capability.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"

typedef uint64_t capability_set;

struct capability_sets {
    capability_set bounding, effective, permitted, inheritable, ambient;
};

static bool holds(capability_set set, cap_value_t value)
{
    return value < 64 && (set >> value & 1);
}

static int read_set(strings names, capability_set *out)
{
    EACH(name, names) {
        cap_value_t value;
        if (!text_after(*name, "CAP_") || cap_from_name(*name, &value) < 0)
            return fail("unknown capability %s", *name);
        /* One that the kernel or the runtime itself lacks cannot be given, as with runc. */
        if (cap_get_bound(value) > 0)
            *out |= (capability_set)1 << value;
    }
    return 0;
}

static int read_sets(const struct capabilities *names, struct capability_sets *sets)
{
    if (read_set(names->bounding, &sets->bounding) < 0 ||
        read_set(names->effective, &sets->effective) < 0 ||
        read_set(names->permitted, &sets->permitted) < 0 ||
        read_set(names->inheritable, &sets->inheritable) < 0)
        return -1;
    return read_set(names->ambient, &sets->ambient);
}

static int limit_bounding_set(capability_set keep)
{
    /* Until the kernel knows no more. libcap's own count would take any error for the end. */
    for (cap_value_t value = 0; value < 64; value++) {
        int held = prctl(PR_CAPBSET_READ, value);
        if (held < 0 && errno == EINVAL && value > CAP_CHECKPOINT_RESTORE)
            break;
        if (held && !holds(keep, value) && cap_drop_bound(value) < 0)
            return fail_errno("drop capability %d", value);
    }
    return 0;
}

static int apply_sets(const struct capability_sets *sets)
{
    cap_t state = cap_init();
    if (!state)
        out_of_memory();
    for (cap_value_t value = 0; value < cap_max_bits(); value++) {
        if (holds(sets->effective, value))
            cap_set_flag(state, CAP_EFFECTIVE, 1, &value, CAP_SET);
        if (holds(sets->permitted, value))
            cap_set_flag(state, CAP_PERMITTED, 1, &value, CAP_SET);
        if (holds(sets->inheritable, value))
            cap_set_flag(state, CAP_INHERITABLE, 1, &value, CAP_SET);
    }
    /* The kernel trims the ambient set to what stays both permitted and inheritable. */
    int result = cap_set_proc(state) < 0 ? fail_errno("set capabilities") : 0;
    cap_free(state);

    capability_set ambient = sets->ambient & sets->permitted & sets->inheritable;
    for (cap_value_t value = 0; result == 0 && value < cap_max_bits(); value++)
        if (holds(ambient, value) && cap_set_ambient(value, CAP_SET) < 0)
            result = fail_errno("raise ambient capability %d", value);
    return result;
}

/* A user namespace made without root maps one user, whose groups the kernel will not let go. */
static bool groups_are_fixed(void)
{
    AUTO_BUFFER struct buffer setting = {0};
    return errno == EPERM && read_file(AT_FDCWD, "/proc/self/setgroups", 16, &setting) == 0 &&
           text_equal(setting.data, "deny\n");
}

static int set_ids(const struct user *user)
{
    if (setgroups(user->groups.count, user->groups.items) < 0 && !groups_are_fixed())
        return fail("cannot set the supplementary groups");
    if (setresgid(user->gid, user->gid, user->gid) < 0 ||
        setresuid(user->uid, user->uid, user->uid) < 0)
        return fail_errno("become user %u:%u", user->uid, user->gid);

    uid_t uids[3];
    gid_t gids[3];
    if (getresuid(&uids[0], &uids[1], &uids[2]) < 0 || getresgid(&gids[0], &gids[1], &gids[2]) < 0)
        return fail_errno("read the ids back");
    for (size_t i = 0; i < COUNT_OF(uids); i++)
        if (uids[i] != user->uid || gids[i] != user->gid)
            return fail("the kernel did not change the ids to %u:%u", user->uid, user->gid);
    return 0;
}

int creds_assume(const struct process *process)
{
    struct capability_sets sets = {0};
    if (read_sets(&process->capabilities, &sets) < 0 || limit_bounding_set(sets.bounding) < 0)
        return -1;
    /* Changing ids resets dumpability to the host's default. Until it is off again, the
     * capabilities that are kept stop a running workload from attaching. execve resets both, for
     * the workload. */
    if (prctl(PR_SET_KEEPCAPS, 1) < 0)
        return fail_errno("keep capabilities");
    if (set_ids(&process->user) < 0)
        return -1;
    if (prctl(PR_SET_DUMPABLE, 0) < 0)
        return fail_errno("become non-dumpable");
    if (apply_sets(&sets) < 0)
        return -1;
    if (process->no_new_privileges && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno("set no_new_privs");
    return 0;
}

int creds_become(uid_t uid, gid_t gid)
{
    return creds_assume(
        &(struct process){.user = {.uid = uid, .gid = gid}, .no_new_privileges = true});
}

int creds_keep_only(strings capabilities)
{
    struct capability_sets sets = {0};
    EACH(name, capabilities) {
        cap_value_t value;
        if (cap_from_name(*name, &value) < 0)
            return fail("unknown capability %s", *name);
        sets.permitted |= (capability_set)creds_have(*name) << value;
    }
    sets.effective = sets.permitted;
    /* The bounding set counts only at an execve, and a user without root cannot change it. */
    if (creds_have("CAP_SETPCAP") && limit_bounding_set(0) < 0)
        return -1;
    return apply_sets(&sets);
}

/* Raw calls, as glibc's would change every thread. A non-root fsuid sheds the file capabilities. */
int creds_act_as(uid_t uid, gid_t gid, id_list groups)
{
    if (geteuid() != 0)
        return 0; /* without root, the workload is this very user */
    if (syscall(SYS_setgroups, groups.count, groups.items) < 0)
        return -1;
    setfsgid(gid);
    setfsuid(uid);
    return (uid_t)setfsuid(-1) == uid && (gid_t)setfsgid(-1) == gid ? 0 : -1;
}

void creds_stop_acting(void)
{
    if (creds_act_as(0, getegid(), (id_list){0}) < 0)
        _exit(1);
}

/* The raw call changes this thread alone, and the secure bit keeps its capabilities. */
static int set_effective_uid(uid_t uid)
{
    int bits = prctl(PR_GET_SECUREBITS);
    if (bits < 0 || prctl(PR_SET_SECUREBITS, bits | SECBIT_NO_SETUID_FIXUP) < 0)
        return -1;
    int result = (int)syscall(SYS_setresuid, -1, uid, -1);
    setfsuid(0);
    if (prctl(PR_SET_SECUREBITS, bits) < 0)
        abort();
    return result;
}

void creds_charge_to(uid_t uid)
{
    if (uid && geteuid() == 0)
        set_effective_uid(uid);
}

void creds_stop_charging(void)
{
    int cause = errno;
    if (getuid() == 0 && geteuid() != 0 && set_effective_uid(0) < 0)
        abort();
    errno = cause;
}

bool creds_have(const char *capability)
{
    cap_value_t value;
    cap_flag_value_t raised = CAP_CLEAR;
    cap_t state = cap_get_proc();
    if (state && cap_from_name(capability, &value) == 0)
        cap_get_flag(state, value, CAP_EFFECTIVE, &raised);
    cap_free(state);
    return raised == CAP_SET;
}

strings capability_names(void)
{
    strings names = {0};
    for (cap_value_t value = 0; value <= CAP_LAST_CAP; value++) {
        char *lower = cap_to_name(value);
        if (!lower)
            out_of_memory();
        char *name = arena_text(lower);
        cap_free(lower);
        for (char *at = name; *at; at++)
            *at = (char)toupper((unsigned char)*at);
        strings_add(&names, name);
    }
    return names;
}
