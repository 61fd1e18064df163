/* Which of the host's files a sandbox may be given. */
#include <string.h>

#include "base/path.h"
#include "decide/harden/steps.h"

/* A source may not be one of these, hold one or lie under one. */
static const char *const system_folders[] = {
    "/etc", "/proc", "/sys", "/dev", "/run", "/var/run", "/boot", "/var/spool", NULL,
};
/* These only read-only. */
static const char *const program_folders[] = {"/usr",   "/bin",   "/sbin", "/lib",
                                              "/lib32", "/lib64", NULL};
static const char *const harmless[] = {
    "/etc/localtime",    "/etc/timezone",      "/etc/ssl/certs",       "/etc/ssl/cert.pem",
    "/etc/pki/ca-trust", "/etc/pki/tls/certs", "/etc/ca-certificates", NULL,
};

static const char *relation(const char *path, const char *folder, bool also_under)
{
    if (text_equal(path, folder))
        return arena_format("is %s", folder);
    if (path_within(folder, path))
        return arena_format("holds %s", folder);
    return also_under && path_within(path, folder) ? arena_format("lies under %s", folder) : NULL;
}

static const char *relation_to_any(const char *path, const char *const *folders, bool also_under)
{
    const char *found = NULL;
    for (; folders && *folders && !found; folders++)
        found = relation(path, *folders, also_under);
    return found;
}

static const char *resolved(const struct host *host, const char *path)
{
    struct file_facts file;
    return host->look(path, &file) == 0 ? file.path : path;
}

void add_with_origin(const struct host *host, strings *paths, const char *path)
{
    /* One that is yet to be made, such as the log before a first run, will lie in its parent. */
    struct file_facts file;
    const char *there = path;
    while (host->look(there, &file) < 0 || !file.exists) {
        if (!strchr(there, '/') || text_equal(there, "/")) {
            strings_add(paths, path);
            return;
        }
        there = path_parent(there);
    }
    const char *rest = path + strlen(there);
    strings origins = {0};
    strings_add(paths, *rest ? path_clean(arena_format("%s/%s", file.path, rest)) : file.path);
    if (!file.on_kernel_filesystem && host->origins(&file, false, &origins) == 0 &&
        !text_equal(origins.items[0], file.path))
        strings_add(paths, path_clean(arena_format("%s/%s", origins.items[0], rest)));
}

static const struct private_paths *private_paths(struct plan *plan)
{
    const struct request *request = &plan->request;
    struct private_paths *paths = &plan->private_paths;
    if (paths->folders.count)
        return paths;
    strings given = strings_from(system_folders);
    strings_extend(&given, STRINGS(POLICY_FOLDER, request->policy->audit.dir));
    strings_extend(&given, request->host->private_paths);
    strings_extend(&given, request->policy->files);
    EACH(path, given)
        add_with_origin(request->host, &paths->folders, *path);
    add_with_origin(request->host, &paths->root_home, "/root");

    strings trusted = STRINGS(request->host->binary);
    strings_extend(&trusted, request->policy->hooks);
    if (request->policy->delegate.path)
        strings_add(&trusted, request->policy->delegate.path);
    if (request->policy->wasm_engine.count)
        strings_add(&trusted, request->policy->wasm_engine.items[0]);
    EACH(program, trusted)
        add_with_origin(request->host, &paths->programs, *program);
    return paths;
}

static const char *key_folder_in(const struct plan *plan, const char *path)
{
    const char *name = key_folder_around(plan->request.host, path);
    return name ? arena_format("is in the key folder %s", name) : NULL;
}

/* Why the path must stay the host's, or NULL. */
static const char *danger_of(struct plan *plan, const char *path, bool writable)
{
    if (!writable && path_within_any(path, harmless))
        return NULL;
    const struct private_paths *private = private_paths(plan);
    const char *why = relation_to_any(path, private->folders.items, true);
    if (!why)
        why = relation_to_any(path, engine_data_apart_from(plan, path).items, true);
    if (!why)
        why = relation_to_any(path, private->root_home.items, false);
    if (!why && writable && path_within_any(path, program_folders))
        why = "is a writable mount of the host's programs";
    EACH(program, private->programs)
        if (!why && writable && path_within(*program, path))
            why = arena_format("is writable and holds the program %s", *program);
    /* The workload could put a link to anywhere in its place. */
    EACH(allowed, plan->request.policy->mounts.allow)
        if (!why && writable && path_within(*allowed, path))
            why = arena_format("is writable and holds %s, which the policy trusts", *allowed);
    if (!why && plan->caller.engine != ENGINE_OCI && plan->request.bundle)
        why = relation(path, plan->request.bundle, false);
    return why ? why : key_folder_in(plan, path);
}

static enum source_kind kind_of(struct plan *plan, const char *path)
{
    enum source_kind kind = engine_kind_of(plan, path);
    if (kind == SOURCE_ENGINE || kind == SOURCE_POD)
        return kind;
    EACH(allowed, plan->request.policy->mounts.allow)
        if (path_within(path, resolved(plan->request.host, *allowed)))
            return SOURCE_ALLOWED;
    return kind;
}

static int refuse(struct plan *plan, const struct mount *mount, const char *path, const char *why)
{
    plan->main.verdict.needs = (struct pair){"mounts.allow", path};
    return fail(
        "refused: the mount of %s on %s: %s %s; to permit it, list it in the policy's mounts.allow",
        mount->source, mount->destination, text_equal(path, mount->source) ? "it" : path, why);
}

static int judge_path(struct plan *plan, const struct mount *mount, const char *path,
                      enum source_kind kind)
{
    const char *why = kind == SOURCE_HOST ? danger_of(plan, path, !mount_is_readonly(mount)) : NULL;
    return why ? refuse(plan, mount, path, why) : 0;
}

static bool never(const char *name, const char *text, size_t size)
{
    (void)name, (void)text, (void)size;
    return false;
}

/* Without root such a folder cannot be searched, and yet the workload could open it up again. */
static bool is_closed(const struct host *host, const struct file_facts *folder)
{
    return (~folder->mode & (S_IRUSR | S_IXUSR)) && host->any_file(folder->path, 1, never);
}

static int judge_contents(struct plan *plan, const struct mount *mount, struct source *source)
{
    /* The host's own programs are many, and hold neither sockets nor keys. */
    static const char *const unsearched[] = {"/usr/bin",   "/usr/include", "/usr/lib",
                                             "/usr/lib64", "/usr/share",   NULL};
    bool writable = !mount_is_readonly(mount);
    bool untrusted = source->kind == SOURCE_HOST || source->kind == SOURCE_VOLUME;
    if (!S_ISDIR(source->file.mode) ||
        (!writable && (!untrusted || path_within_any(source->file.path, unsearched))))
        return 0;
    const struct host *host = plan->request.host;
    if (is_closed(host, &source->file))
        return fail("refused: %s cannot be searched for keys and sockets; open it with chmod u+rx",
                    source->file.path);
    struct folder_facts *contents = &source->contents;
    /* A venv made in a home or a project brings that along, so its top is still looked at. */
    if (mount->installation)
        contents->key_folders = key_folders_at_top(host, source->file.path);
    else if (host->search(source->file.path, key_folders, writable, contents) < 0)
        return fail_within("the mount on %s", mount->destination);
    if (source->kind == SOURCE_HOST)
        source->hidden = choose_hidden(plan, source->file.path, contents);
    if (!untrusted)
        contents->sockets = (strings){0};
    return 0;
}

/* An overlay shows any folder that the caller names; a network filesystem reaches any server. */
static bool is_foreign_volume(struct plan *plan, const struct source *source)
{
    struct file_facts data;
    return source->kind == SOURCE_VOLUME && source->file.on_indirect_filesystem &&
           (plan->request.host->look(plan->engine_places.volume_roots.items[0], &data) < 0 ||
            data.device != source->file.device);
}

/* A volume, or any other folder, can be a bind mount of what it must not be. */
static int judge_origins(struct plan *plan, const struct mount *mount, struct source *source)
{
    const struct file_facts *file = &source->file;
    strings origins = {0};
    if (plan->request.host->origins(file, S_ISDIR(file->mode) && mount->recursive, &origins) < 0)
        return -1;
    if (source->kind == SOURCE_POD && is_own_staged_disk(plan, file, origins.items[0]))
        origins.items[0] = file->path;
    enum source_kind origin = source->kind;
    EACH(path, origins) {
        if (text_equal(*path, file->path))
            continue; /* it is judged already */
        enum source_kind kind = kind_of(plan, *path);
        if (judge_path(plan, mount, *path, kind) < 0)
            return -1;
        origin = path == origins.items ? kind : origin;
    }
    if (source->kind == SOURCE_VOLUME || origin == SOURCE_VOLUME || is_sub_path(plan, file->path))
        source->kind = origin;
    if (is_foreign_volume(plan, source))
        return refuse(plan, mount, file->path,
                      "is a volume on an overlay, FUSE or network filesystem");
    return 0;
}

int judge_source(struct plan *plan, const struct mount *mount, struct source *out)
{
    const struct host *host = plan->request.host;
    const struct file_facts *file = &out->file;
    *out = (struct source){0};
    if (host->look(mount->source, &out->file) < 0)
        return fail_within("the mount on %s", mount->destination);
    out->kind = kind_of(plan, file->path);
    if (out->kind == SOURCE_ALLOWED)
        return judge_contents(plan, mount, out);

    if (!S_ISDIR(file->mode) && !S_ISREG(file->mode))
        return refuse(plan, mount, file->path,
                      S_ISSOCK(file->mode)   ? "is a socket"
                      : S_ISFIFO(file->mode) ? "is a FIFO"
                                             : "is a device");
    if (judge_path(plan, mount, file->path, out->kind) < 0)
        return -1;
    if (file->on_kernel_filesystem)
        return refuse(plan, mount, file->path, "is on one of the kernel's own filesystems");
    if (out->kind == SOURCE_ENGINE)
        return 0;

    return judge_origins(plan, mount, out) < 0 ? -1 : judge_contents(plan, mount, out);
}

static const char *keys_at_top(const struct plan *plan, const char *folder)
{
    strings names = key_folders_at_top(plan->request.host, folder);
    EACH(name, names)
        if (key_folder_around(plan->request.host, path_from(folder, *name)))
            return arena_format("holds the key folder %s", *name);
    return NULL;
}

int judge_rootfs(struct plan *plan, const struct file_facts *root)
{
    strings own = STRINGS("/root", plan->request.host->state_root, plan->request.policy->audit.dir);
    /* Engines keep roots under /run and in their data, so lying under those is no fault. */
    const char *why = relation_to_any(root->path, system_folders, false);
    if (!why)
        why = relation_to_any(root->path, engine_folders, false);
    if (!why)
        why = relation_to_any(root->path, own.items, false);
    if (!why)
        why = path_within(root->path, "/etc") ? "lies under /etc" : key_folder_in(plan, root->path);
    /* An engine's image may hold what it likes, but a plain folder is the host's. */
    if (!why && !root->on_indirect_filesystem && !plan->caller.data_root)
        why = keys_at_top(plan, root->path);
    if (!why && root->on_kernel_filesystem)
        why = "is on one of the kernel's own filesystems";
    if (why)
        return fail("refused: the root filesystem %s %s", root->path, why);
    return S_ISDIR(root->mode) ? 0 : fail("the root filesystem %s is not a folder", root->path);
}
