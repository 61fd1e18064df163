/* Credentials that a mount would bring along: key folders, and a Pod's identity tokens. */
#include <fnmatch.h>
#include <linux/mount.h>
#include <string.h>

#include "base/path.h"
#include "decide/harden/steps.h"

const char *const key_folders[] = {
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".password-store", NULL,
};
/* A home that has a key folder is in use, so these are hidden along with it. */
static const char *const home_credentials[] = {
    ".netrc",  ".git-credentials", ".npmrc",     ".pypirc", ".pgpass",
    ".docker", ".config/gcloud",   ".config/gh", NULL,
};

enum {
    KEY_DEPTH = 3,         /* .aws/sso/cache/FILE lies deepest */
    LONGEST_HIDDEN = 3072, /* a longer path could not be mounted on */
    MOST_PINNED = 256,     /* each pin costs the kernel a look at all the others */
};

static bool is_key(const char *name, const char *text, size_t size)
{
    static const char *const names[] = {
        "credentials", "*.gpg", "*.key",  "*.pem",         "*.p12",
        "*.pfx",       ".env",  "msal_*", "accessTokens*", "service_principal*",
        NULL,
    };
    static const char *const marks[] = {
        "PRIVATE KEY", "aws_secret_access_key", "\"SecretAccessKey\"",  "\"accessToken\"",
        "client-key",  "kind: Config\n",        "\"kind\": \"Config\"",
    };
    for (size_t i = 0; i < COUNT_OF(marks); i++)
        if (memmem(text, size, marks[i], strlen(marks[i])))
            return true;
    return size && text_matches_any(name, names, FNM_CASEFOLD);
}

/* An SSH key can have any name, so here every file is one unless it is known not to be. */
static bool is_ssh_key(const char *name, const char *text, size_t size)
{
    static const char *const plain[] = {"config*", "known_hosts*", "*.pub",
                                        "readme*", ".git*",        NULL};
    return is_key(name, text, size) || (size && !text_matches_any(name, plain, FNM_CASEFOLD));
}

static bool is_home(const struct host *host, const char *folder)
{
    const char *users = host->read("/etc/passwd");
    return text_equal(path_parent(folder), "/home") ||
           (users && strstr(users, arena_format(":%s:", folder)));
}

/* In a home even an empty one counts, as the host would trust what a workload put there. */
static bool is_real(const struct host *host, const char *folder)
{
    bool ssh = text_equal(path_name(folder), ".ssh");
    return is_home(host, path_parent(folder)) ||
           host->any_file(folder, KEY_DEPTH, ssh ? is_ssh_key : is_key);
}

const char *key_folder_around(const struct host *host, const char *path)
{
    for (; strlen(path) > 1; path = path_parent(path))
        if (text_among(path_name(path), key_folders) && is_real(host, path))
            return path_name(path);
    return NULL;
}

strings key_folders_at_top(const struct host *host, const char *folder)
{
    strings found = {0};
    for (const char *const *name = key_folders; *name; name++)
        if (S_ISDIR(host->entry_type(path_from(folder, *name))))
            strings_add(&found, *name);
    return found;
}

static void add_hidden(const struct plan *plan, const char *share, const char *path,
                       strings *hidden)
{
    while (strlen(path) > LONGEST_HIDDEN)
        path = path_parent(path);
    EACH(allowed, plan->request.policy->mounts.allow)
        if (path_within(path_from(share, path), *allowed))
            return;
    strings_add(hidden, path);
}

strings choose_hidden(const struct plan *plan, const char *share,
                      const struct folder_facts *contents)
{
    const struct host *host = plan->request.host;
    strings hidden = {0};
    EACH(closed, contents->closed)
        add_hidden(plan, share, *closed, &hidden);
    EACH(name, contents->key_folders) {
        const char *folder = path_from(share, *name);
        if (is_real(host, folder))
            add_hidden(plan, share, *name, &hidden);
        if (!is_home(host, path_parent(folder)))
            continue;
        int home_size = (int)(strlen(*name) - strlen(path_name(folder)));
        for (const char *const *other = home_credentials; *other; other++) {
            const char *path = arena_format("%.*s%s", home_size, *name, *other);
            if (S_ISDIR(host->entry_type(path_parent(path_from(share, path)))))
                add_hidden(plan, share, path, &hidden);
        }
    }
    return hidden;
}

/* A mount point cannot be renamed, so no sandbox can move a key folder while another one starts. */
static void pin_parents(struct plan *plan, struct mount_index *kept, const struct mount *share,
                        const char *path)
{
    for (const char *end = path; (end = strchr(end + 1, '/'));) {
        const char *parent = path_from(share->destination, arena_copy(path, (size_t)(end - path)));
        if (!text_equal(mount_index_covering(kept, parent)->destination, parent))
            *LIST_ADD(&plan->spec.mounts) = (struct mount){
                .kind = MOUNT_SELF, .destination = parent, .recursive = true, .on_link = true};
    }
}

/* A cover cannot be entered. If it only looked empty, git would take the files for deleted. */
void hide_key_folders(struct plan *plan, struct mount_index *kept, const struct mount *share,
                      strings hidden)
{
    const char *first = NULL;
    size_t count = 0;
    EACH(path, hidden) {
        const char *place = path_from(share->destination, *path);
        const struct mount *above = mount_index_covering(kept, place);
        mode_t type = plan->request.host->entry_type(path_from(share->source, *path));
        if ((!S_ISDIR(type) && !S_ISREG(type)) || above->kind == MOUNT_FILESYSTEM ||
            (S_ISREG(type) && strings_contain(plan->spec.masked_paths, place)))
            continue;
        if (!mount_is_readonly(share) && count < MOST_PINNED)
            pin_parents(plan, kept, share, *path);
        struct mount cover = tmpfs_mount(place, STRINGS("mode=000"));
        cover.flags.set |= MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC;
        if (S_ISDIR(type))
            *LIST_ADD(&plan->spec.mounts) = cover;
        else
            strings_add(&plan->spec.masked_paths, place);
        CHANGE_MOUNT(plan, place, "may hold keys", "hidden", "keys stay on the host");
        first = count++ ? first : *path;
    }
    /* A writable share may not hold an entry of mounts.allow, so it must be listed whole. */
    if (first)
        strings_add(&plan->notices,
                    arena_format("%s%s may hold keys and cannot be used in the sandbox; to share "
                                 "it, list %s in the policy's mounts.allow",
                                 path_from(share->destination, first),
                                 count > 1 ? arena_format(" (and %zu more)", count - 1) : "",
                                 mount_is_readonly(share) ? path_from(share->source, first)
                                                          : share->source));
}

/* A JSON web token is three runs of base64url. The second one says whom it was issued to. */
static bool is_identity_token(const char *name, const char *text, size_t size)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    static const char subject[] = "\"system:serviceaccount:";
    (void)name;
    const char *dot = text_after(text, "eyJ") ? memchr(text, '.', size) : NULL;
    if (!dot)
        return false;
    AUTO_BUFFER struct buffer claims = {0};
    unsigned bits = 0;
    for (size_t i = 0, count = strspn(++dot, digits); i < count; i++) {
        bits = bits << 6 | (unsigned)(strchr(digits, dot[i]) - digits);
        if (i % 4)
            buffer_add(&claims, &(unsigned char){(unsigned char)(bits >> (6 - 2 * (i % 4)))}, 1);
    }
    return claims.size && memmem(claims.data, claims.size, subject, strlen(subject));
}

/* Here a loose match is safe: a caller who imitates these names only loses the mount. */
static bool is_filled_by_kubelet(const char *path)
{
    return strstr(path, "/kubernetes.io~projected") || strstr(path, "/kubernetes.io~secret");
}

bool holds_identity_token(const struct plan *plan, const struct mount *mount)
{
    const struct host *host = plan->request.host;
    struct file_facts file;
    strings origins = {0};
    if (strstr(mount->destination, "/secrets/kubernetes.io/serviceaccount"))
        return true;
    if (!plan->caller.pod_id || host->look(mount->source, &file) < 0)
        return false;
    /* A subPath shows a part of the volume under another name. */
    bool filled =
        is_filled_by_kubelet(file.path) ||
        (strstr(file.path, "/volume-subpaths/") &&
         (host->origins(&file, false, &origins) < 0 || is_filled_by_kubelet(origins.items[0])));
    return filled && host->any_file(file.path, SIZE_MAX, is_identity_token);
}
