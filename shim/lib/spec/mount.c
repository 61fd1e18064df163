/* Mounts, with their options sorted into flags for the kernel and text for the filesystem. */
#include <limits.h>
#include <linux/mount.h>
#include <string.h>

#include "base/path.h"
#include "lib/spec/readers.h"

enum {
    MAX_OPTIONS = 64
};

/* Each also has a form that starts with "r" and covers the mounts below. */
static const struct flag_option {
    const char *name;
    struct mount_flags flags;
} flag_options[] = {
    {"ro", {MOUNT_ATTR_RDONLY, 0}},
    {"rw", {0, MOUNT_ATTR_RDONLY}},
    {"nosuid", {MOUNT_ATTR_NOSUID, 0}},
    {"suid", {0, MOUNT_ATTR_NOSUID}},
    {"nodev", {MOUNT_ATTR_NODEV, 0}},
    {"dev", {0, MOUNT_ATTR_NODEV}},
    {"noexec", {MOUNT_ATTR_NOEXEC, 0}},
    {"exec", {0, MOUNT_ATTR_NOEXEC}},
    {"nodiratime", {MOUNT_ATTR_NODIRATIME, 0}},
    {"diratime", {0, MOUNT_ATTR_NODIRATIME}},
    {"nosymfollow", {MOUNT_ATTR_NOSYMFOLLOW, 0}},
    {"symfollow", {0, MOUNT_ATTR_NOSYMFOLLOW}},
    {"noatime", {MOUNT_ATTR_NOATIME, MOUNT_ATTR__ATIME}},
    {"atime", {MOUNT_ATTR_RELATIME, MOUNT_ATTR__ATIME}},
    {"relatime", {MOUNT_ATTR_RELATIME, MOUNT_ATTR__ATIME}},
    {"norelatime", {MOUNT_ATTR_STRICTATIME, MOUNT_ATTR__ATIME}},
    {"strictatime", {MOUNT_ATTR_STRICTATIME, MOUNT_ATTR__ATIME}},
    {"nostrictatime", {MOUNT_ATTR_RELATIME, MOUNT_ATTR__ATIME}},
};

static const struct {
    const char *name;
    uint64_t flag;
} propagations[] = {
    {"private", MS_PRIVATE},
    {"shared", MS_SHARED},
    {"slave", MS_SLAVE},
    {"unbindable", MS_UNBINDABLE},
};

static const char *const without_effect[] = {"defaults", "silent",     "loud",
                                             "iversion", "noiversion", NULL};

/* 0 if the option is not `name`, 1 if it is, and 2 if it is the recursive form. */
static int form_of(const char *option, const char *name)
{
    return text_equal(option, name) ? 1 : text_equal(text_after(option, "r"), name) ? 2 : 0;
}

static uint64_t propagation_of(const char *option)
{
    for (size_t i = 0; i < COUNT_OF(propagations); i++) {
        int form = form_of(option, propagations[i].name);
        if (form)
            return propagations[i].flag | (form == 2 ? MS_REC : 0);
    }
    return 0;
}

int propagation_read(const struct json *value, void *out)
{
    const char *text;
    if (json_read_text(value, &text) < 0)
        return -1;
    *(uint64_t *)out = propagation_of(text);
    return *text && !*(uint64_t *)out ? json_fail(value, "unknown propagation %s", text) : 0;
}

static bool take_flag(struct mount *mount, const char *option)
{
    for (size_t i = 0; i < COUNT_OF(flag_options); i++) {
        int form = form_of(option, flag_options[i].name);
        if (!form)
            continue;
        struct mount_flags *flags = form == 2 ? &mount->tree_flags : &mount->flags;
        flags->set = (flags->set & ~flag_options[i].flags.clear) | flag_options[i].flags.set;
        flags->clear = (flags->clear & ~(flag_options[i].flags.set & ~MOUNT_ATTR__ATIME)) |
                       flag_options[i].flags.clear;
        return true;
    }
    return false;
}

static void take_option(struct mount *mount, const char *option)
{
    if (form_of(option, "bind")) {
        mount->kind = MOUNT_BIND;
        mount->recursive |= form_of(option, "bind") == 2;
    } else if (form_of(option, "idmap")) {
        mount->idmap = true;
        mount->idmap_tree = form_of(option, "idmap") == 2;
    } else if (text_equal(option, "tmpcopyup")) {
        mount->copy_up = true;
    } else if (propagation_of(option)) {
        mount->propagation = propagation_of(option);
    } else if (!take_flag(mount, option) && !text_among(option, without_effect)) {
        strings_add(&mount->options, option);
    }
}

static int read_options(const struct json *value, void *out)
{
    strings options = {0};
    if (few_strings_read(value, &options) < 0)
        return -1;
    /* Commas separate options for mount(8), so one entry can hold several. */
    options = strings_split(strings_join(options, ","), ",");
    if (options.count > MAX_OPTIONS)
        return json_fail(value, "more than the limit of %d options", MAX_OPTIONS);
    EACH(option, options)
        take_option(out, *option);
    return 0;
}

JSON_OBJECT_READER(read_members, REQUIRED("destination", json_read_text, struct mount, destination),
                   FIELD("type", json_read_text, struct mount, type),
                   FIELD("source", json_read_text, struct mount, source),
                   WHOLE("options", read_options),
                   FIELD("uidMappings", id_mappings_read, struct mount, maps.uids),
                   FIELD("gidMappings", id_mappings_read, struct mount, maps.gids))

int mount_read(const struct json *value, void *out)
{
    struct mount *mount = out;
    if (read_members(value, out) < 0)
        return -1;
    if (strlen(mount->destination) >= PATH_MAX)
        return json_fail(value, "destination is longer than the limit of %d bytes", PATH_MAX - 1);
    mount->destination = path_clean(mount->destination);
    mount->idmap |= mount->maps.uids.count || mount->maps.gids.count;
    if (text_equal(mount->type, "bind"))
        mount->kind = MOUNT_BIND;
    if (mount->kind == MOUNT_BIND && (!mount->source || !*mount->source))
        return json_fail(value, "a bind mount needs a source");
    if (mount->kind == MOUNT_FILESYSTEM && !mount->type)
        return json_fail(value, "type is missing");
    return 0;
}

strings mount_option_names(void)
{
    strings plain = STRINGS("bind", "idmap");
    for (size_t i = 0; i < COUNT_OF(flag_options); i++)
        strings_add(&plain, flag_options[i].name);
    for (size_t i = 0; i < COUNT_OF(propagations); i++)
        strings_add(&plain, propagations[i].name);

    strings names = strings_from(without_effect);
    strings_add(&names, "tmpcopyup");
    EACH(name, plain)
        strings_extend(&names, STRINGS(*name, arena_format("r%s", *name)));
    return names;
}
