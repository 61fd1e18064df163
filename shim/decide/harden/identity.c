/* Who the workload is: never root, yet with the names and files that programs expect. */
#include <string.h>

#include "base/path.h"
#include "decide/harden/steps.h"

enum {
    NAME_FIELD = 0,
    ID_FIELD = 2,
    HOME_FIELD = 5,
};

bool choose_user(const struct policy *policy, struct user *user, struct verdict *verdict)
{
    struct user asked = *user;
    user->uid = asked.uid ? asked.uid : policy->user.uid;
    user->gid = asked.gid ? asked.gid : policy->user.gid;
    if (!asked.uid || !asked.gid)
        note_change(verdict, "process.user", arena_format("%u:%u", asked.uid, asked.gid),
                    arena_format("%u:%u", user->uid, user->gid), "no root");

    /* Without the primary group in this list, a rule that denies that group could be shed. */
    user->groups = (id_list){0};
    *LIST_ADD(&user->groups) = user->gid;
    bool had_root_group = false;
    EACH(group, asked.groups) {
        had_root_group |= !*group;
        if (*group && *group != user->gid)
            *LIST_ADD(&user->groups) = *group;
    }
    if (had_root_group && asked.gid)
        note_change(verdict, "process.user.additionalGids", "0", "left out", "no root");
    return !asked.uid;
}

int harden_user(struct plan *plan)
{
    const struct policy *policy = plan->request.policy;
    if (policy->harden) {
        plan->root_replaced = choose_user(policy, &plan->main.process.user, &plan->main.verdict);
        choose_own_uids(plan);
    }
    return find_host_ids(plan, &plan->main);
}

/* One field of the line at `line`, or NULL. */
static const char *field_of(const char *line, int index)
{
    for (; index > 0; index--) {
        line += strcspn(line, ":\n");
        if (*line++ != ':')
            return NULL;
    }
    return line;
}

static const char *copy_field(const char *line, int index)
{
    const char *field = field_of(line, index);
    return field ? arena_copy(field, strcspn(field, ":\r\n")) : NULL;
}

/* The first line of a passwd or group file whose field is `value`. */
static const char *find_line(const char *table, int index, const char *value)
{
    for (const char *line = table; line && *line; line += strcspn(line, "\n"), line += !!*line) {
        const char *field = field_of(line, index);
        const char *rest = field ? text_after(field, value) : NULL;
        if (rest && *rest == ':')
            return line;
    }
    return NULL;
}

static const char *find_id(const char *table, uint32_t id)
{
    return find_line(table, ID_FIELD, arena_format("%u", id));
}

static const char *image_text(const struct plan *plan, const char *path)
{
    return plan->request.host->read_in_image(plan->spec.root.path, path);
}

const char *image_home(const struct plan *plan, uint32_t uid)
{
    const char *line = find_id(image_text(plan, "/etc/passwd"), uid);
    return line ? copy_field(line, HOME_FIELD) : NULL;
}

static const char *unused_name(const char *table, uint32_t id)
{
    return find_line(table, NAME_FIELD, "sandbox") ? arena_format("sandbox%u", id) : "sandbox";
}

/* A caller's own mount there stands. */
static void add_text(struct plan *plan, const char *name, const char *text, const char *why)
{
    const char *path = path_from(real_destination(plan, "/etc"), name);
    if (mount_covering(plan, path))
        return;
    if (plan->caller.engine != ENGINE_SANDBOX)
        CHANGE_MOUNT(plan, path, "as given", "generated, read-only", why);
    *LIST_ADD(&plan->spec.mounts) = (struct mount){
        .kind = MOUNT_TEXT, .destination = path, .data = text, .optional = true, .on_link = true};
}

/* The table with `entry` in place of the line `old`, or added if that is NULL. */
static const char *with_entry(const char *table, const char *old, const char *entry)
{
    if (old)
        return arena_format("%.*s%s%s", (int)(old - table), table, entry, old + strcspn(old, "\n"));
    return arena_format("%s%s%s\n", table, *table && !text_ends_with(table, "\n") ? "\n" : "",
                        entry);
}

static void add_passwd(struct plan *plan)
{
    const struct user *user = &plan->main.process.user;
    const char *table = image_text(plan, "/etc/passwd");
    if (!table)
        table = "root:x:0:0:root:/root:/bin/sh\n";
    const char *line = find_id(table, user->uid);
    plan->user_name = line ? copy_field(line, NAME_FIELD) : unused_name(table, user->uid);
    if (line && text_equal(copy_field(line, HOME_FIELD), plan->home))
        return;
    const char *entry = arena_format("%s:x:%u:%u:%s:%s:/bin/sh", plan->user_name, user->uid,
                                     user->gid, plan->user_name, plan->home);
    add_text(plan, "passwd", with_entry(table, line, entry),
             "programs look up their user and home");
}

static void add_group(struct plan *plan)
{
    uint32_t gid = plan->main.process.user.gid;
    const char *table = image_text(plan, "/etc/group");
    if (!table)
        table = "root:x:0:\n";
    if (!find_id(table, gid))
        add_text(plan, "group",
                 with_entry(table, NULL, arena_format("%s:x:%u:", unused_name(table, gid), gid)),
                 "programs look up their group");
}

const char *own_hostname(const struct plan *plan)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";
    /* A Pod's is set by its pause container, and told to the others in this variable. */
    const char *name =
        plan->spec.hostname ? plan->spec.hostname : env_get(plan->main.process.env, "HOSTNAME");
    return name && *name && !name[strspn(name, plain)] ? name : NULL;
}

/* A caller can mount any file on /etc/hosts, such as root's known_hosts, and lines of it are shown.
 */
static const char *engines_hosts(const struct plan *plan)
{
    const struct host *host = plan->request.host;
    const char *path = plan->egress.from_host ? NULL : plan->egress.hosts;
    struct file_facts file;
    bool public = path && TEXT_IS_ONE_OF(path_name(path), "hosts", "etc-hosts") &&
                  host->look(path, &file) == 0 && file.mode & S_IROTH;
    return public ? host->read(path) : NULL;
}

/* Of the engine's file only the loopback lines can be true in a sealed namespace. */
static const char *hosts_text(const struct plan *plan)
{
    const char *hostname = own_hostname(plan);
    strings lines = STRINGS("127.0.0.1\tlocalhost", "::1\tlocalhost ip6-localhost ip6-loopback");
    if (hostname)
        strings_add(&lines, arena_format("127.0.1.1\t%s", hostname));

    const char *engines = engines_hosts(plan);
    strings given = strings_split(engines ? engines : "", "\r\n");
    EACH(line, given)
        if (text_after(*line, "127.") && !strstr(*line, "localhost"))
            strings_add(&lines, *line);
    return arena_format("%s\n", strings_join(lines, "\n"));
}

int add_identity_files(struct plan *plan)
{
    add_passwd(plan);
    add_group(plan);
    add_text(plan, "hosts", hosts_text(plan), "localhost and the hostname resolve to loopback");
    /* No route leads to this address, so a look-up fails at once and counts as a network attempt.
     */
    add_text(plan, "resolv.conf", "nameserver 192.0.2.53\noptions attempts:1 timeout:1\n",
             "other look-ups fail at once");
    if (plan->spec.hostname)
        add_text(plan, "hostname", arena_format("%s\n", plan->spec.hostname), "a read-only root");
    return 0;
}
