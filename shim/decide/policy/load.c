/* Choosing a policy, and following what it extends. */
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/places.h"
#include "decide/policy/policy.h"

enum {
    MAX_CHAIN = 16,
    MAX_ENTRIES = 4096, /* in one list or object; they are searched from end to end */
};

/* One policy of the chain. `path` is NULL for a built-in. */
struct policy_source {
    const char *name, *path;
};

static bool names_a_file(const char *choice)
{
    return strchr(choice, '/') || text_ends_with(choice, ".json");
}

/* A file that is there but unreadable, or a broken link, must not fall back to a weaker policy. */
static bool is_absent(const char *path)
{
    struct stat entry;
    return lstat(path, &entry) < 0 && errno == ENOENT;
}

/* `child` is the file that extends `choice`. One named default.json can so extend the built-in. */
static int find(const char *choice, const char *child, struct policy_source *out)
{
    if (names_a_file(choice)) {
        *out =
            (struct policy_source){choice, child ? path_from(path_parent(child), choice) : choice};
        return 0;
    }
    const char *path = arena_format(POLICY_FOLDER "/policy.d/%s.json", choice);
    *out = (struct policy_source){choice, text_equal(path, child) || is_absent(path) ? NULL : path};
    if (text_equal(path, child) && !policy_builtin(choice))
        return fail("it extends itself");
    if (!out->path && !policy_builtin(choice))
        return fail("there is no policy named %s: it is not built in, and %s is absent", choice,
                    path);
    return 0;
}

static int check_lengths(const struct json *value)
{
    if (value->first && value->size > MAX_ENTRIES)
        return json_fail(value, "more than the limit of %d entries", MAX_ENTRIES);
    JSON_EACH(child, value)
        if (check_lengths(child) < 0)
            return -1;
    return 0;
}

static int read_source(const struct policy_source *source, struct json **document)
{
    if (!source->path) {
        const char *text = policy_builtin(source->name);
        return json_parse(text, strlen(text), JSON_TYPED_BY_HAND, document);
    }
    struct stat file;
    if (stat(source->path, &file) == 0 && S_ISREG(file.st_mode) && (file.st_mode & S_IWOTH))
        return fail("policy %s is writable by everyone; run chmod o-w on it", source->path);
    if (json_parse_file(AT_FDCWD, source->path, JSON_TYPED_BY_HAND, document) < 0)
        return fail_within("policy");
    return check_lengths(*document) < 0 ? fail_within("policy %s", source->path) : 0;
}

/* NULL for a policy that stands alone. */
static int parent_of(const struct json *document, const char **parent)
{
    *parent = "default";
    JSON_EACH(member, document) {
        if (!text_equal(member->key, "extends"))
            continue;
        *parent = NULL;
        return member->type == JSON_NULL ? 0 : json_read_text(member, parent);
    }
    return 0;
}

static int apply_chain(const struct policy_source *source, int depth, struct policy *policy)
{
    const char *label = source->path ? source->path : source->name;
    if (depth == MAX_CHAIN)
        return fail("policy %s: extends goes round in a circle, or deeper than %d", label,
                    MAX_CHAIN);
    struct json *document;
    if (read_source(source, &document) < 0)
        return -1;

    const char *parent;
    struct policy_source base;
    if (parent_of(document, &parent) < 0)
        return fail_within("policy %s", label);
    if (parent && find(parent, source->path, &base) < 0)
        return fail_within("policy %s: extends", label);
    if (parent && apply_chain(&base, depth + 1, policy) < 0)
        return -1;
    if (source->path)
        strings_add(&policy->files, path_from(current_folder(), source->path));
    return policy_apply(document, policy) < 0 ? fail_within("policy %s", label) : 0;
}

int policy_load(const char *choice, struct policy *out)
{
    if (!choice)
        choice = is_absent(POLICY_FOLDER "/policy.json") ? "default" : POLICY_FOLDER "/policy.json";
    struct policy_source source;
    *out = policy_blank(choice);
    if (find(choice, NULL, &source) < 0 || apply_chain(&source, 0, out) < 0)
        return -1;
    if (source.path && names_a_file(choice))
        out->name = path_clean(path_from(current_folder(), choice));
    if (geteuid() != 0 && text_equal(out->audit.dir, SYSTEM_AUDIT_FOLDER))
        out->audit.dir = path_from(user_state_folder(), "audit");
    return 0;
}
