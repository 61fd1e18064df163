/* Which of the host's files a sandbox may be given. */
#include <string.h>

#include "base/path.h"
#include "harden/steps.h"

/* A source may not be one of these, hold one or lie under one. */
static const char *const system_folders[] = {
    "/etc", "/proc", "/sys", "/dev", "/run", "/var/run", "/boot", "/var/spool", NULL,
};
static const char *const engine_folders[] = {
    "/var/lib/docker", "/var/lib/containerd", "/var/lib/containers", "/var/lib/kubelet", NULL,
};
static const char *const key_folders[] = {
    ".ssh", ".gnupg", ".aws", ".azure", ".kube", ".password-store", NULL,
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

/* What the runtime and the engine rely on. */
static strings private_paths(const struct hardened *plan)
{
    const struct request *request = &plan->request;
    strings given = STRINGS(POLICY_FOLDER, request->policy->audit.dir);
    strings_extend(&given, request->host->private_paths);
    strings_extend(&given, request->policy->files);
    strings_extend(&given, strings_from(engine_folders));
    if (plan->caller.data_root)
        strings_add(&given, plan->caller.data_root);

    strings paths = {0};
    EACH(path, given)
        strings_add(&paths, resolved(request->host, *path));
    return paths;
}

/* Why the path must stay the host's, or NULL. */
static const char *danger_of(const struct hardened *plan, strings private, const char *path,
                             bool writable)
{
    if (!writable && path_within_any(path, harmless))
        return NULL;
    const char *why = relation_to_any(path, system_folders, true);
    if (!why)
        why = relation_to_any(path, private.items, true);
    if (!why)
        why = relation(path, "/root", false);
    if (!why && writable && path_within_any(path, program_folders))
        why = "is a writable mount of the host's programs";
    if (!why && writable && path_within(plan->request.host->binary, path))
        why = "is writable and holds the agentsbx program";
    if (!why && plan->caller.engine != ENGINE_OCI && plan->request.bundle)
        why = relation(path, plan->request.bundle, false);

    strings components = strings_split(path, "/");
    EACH(name, components)
        if (!why && text_among(*name, key_folders))
            why = arena_format("is in the key folder %s", *name);
    return why;
}

/* What follows "/FOLDER/NAME/" in the path, or NULL. */
static const char *below(const char *path, const char *folder, const char *name)
{
    const char *marker = name ? arena_format("%s/%s/", folder, name) : NULL;
    const char *found = marker ? strstr(path, marker) : NULL;
    return found ? found + strlen(marker) : NULL;
}

static bool is_volume(const char *path)
{
    const char *name = strstr(path, "/volumes/");
    const char *rest = name ? strchr(name + strlen("/volumes/"), '/') : NULL;
    return rest && path_within(rest, "/_data");
}

static enum source_kind kind_of(const struct hardened *plan, const char *path)
{
    const struct caller *caller = &plan->caller;
    const char *id = plan->request.id;
    const char *in_pod = below(path, "/pods", caller->pod_uid);
    if (in_pod && (text_after(in_pod, "volumes/") || text_after(in_pod, "volume-subpaths/")))
        return SOURCE_POD;
    if (in_pod && (text_equal(in_pod, "etc-hosts") || text_after(in_pod, "containers/")))
        return SOURCE_ENGINE;

    const char *of_holder = below(path, "/sandboxes", caller->pod_id);
    if (!of_holder)
        of_holder = below(path, "-containers", caller->pod_id);
    if (of_holder &&
        TEXT_IS_ONE_OF(path_name(path), "hostname", "resolv.conf", "shm", ".containerenv"))
        return SOURCE_ENGINE;
    /* Engines draw ids at random, so no caller can have put its own in a path. */
    enum {
        ENGINE_ID_LENGTH = 64
    };
    if (strlen(id) == ENGINE_ID_LENGTH && below(path, "containers", id))
        return SOURCE_ENGINE;
    if (caller->data_root && is_volume(path))
        return SOURCE_VOLUME;

    EACH(allowed, plan->request.policy->mounts.allow)
        if (path_within(path, resolved(plan->request.host, *allowed)))
            return SOURCE_ALLOWED;
    return SOURCE_HOST;
}

static int refuse(struct hardened *plan, const struct mount *mount, const char *path,
                  const char *why)
{
    plan->main.verdict.needs = (struct pair){"mounts.allow", path};
    return fail(
        "refused: the mount of %s on %s: %s %s; to permit it, list it in the policy's mounts.allow",
        mount->source, mount->destination, text_equal(path, mount->source) ? "it" : path, why);
}

static int judge_paths(struct hardened *plan, const struct mount *mount, strings paths)
{
    EACH(path, paths) {
        if (kind_of(plan, *path) != SOURCE_HOST)
            continue;
        if (!plan->private_paths.count)
            plan->private_paths = private_paths(plan);
        const char *why = danger_of(plan, plan->private_paths, *path, !mount_is_readonly(mount));
        if (why)
            return refuse(plan, mount, *path, why);
    }
    return 0;
}

static int judge_contents(struct hardened *plan, const struct mount *mount, struct source *source)
{
    struct folder_facts contents = {0};
    if (plan->request.host->search(source->file.path, key_folders, &contents) < 0)
        return fail_within("the mount on %s", mount->destination);
    if (contents.key_folder && source->kind == SOURCE_HOST)
        return refuse(plan, mount, source->file.path,
                      arena_format("holds the key folder %s", contents.key_folder));
    source->sockets = contents.sockets;
    return 0;
}

int judge_source(struct hardened *plan, const struct mount *mount, struct source *out)
{
    const struct host *host = plan->request.host;
    const struct file_facts *file = &out->file;
    *out = (struct source){0};
    if (host->look(mount->source, &out->file) < 0)
        return fail_within("the mount on %s", mount->destination);
    out->kind = kind_of(plan, file->path);
    if (out->kind == SOURCE_ALLOWED)
        return 0;

    bool folder = S_ISDIR(file->mode);
    if (!folder && !S_ISREG(file->mode))
        return refuse(plan, mount, file->path,
                      S_ISSOCK(file->mode)   ? "is a socket"
                      : S_ISFIFO(file->mode) ? "is a FIFO"
                                             : "is a device");
    if (judge_paths(plan, mount, STRINGS(file->path)) < 0)
        return -1;
    if (file->on_kernel_filesystem)
        return refuse(plan, mount, file->path, "is on one of the kernel's own filesystems");
    if (out->kind == SOURCE_ENGINE)
        return 0;

    /* A volume, or any other folder, can be a bind mount of what it must not be. */
    strings origins = {0};
    if (host->origins(file, folder && mount->recursive, &origins) < 0 ||
        judge_paths(plan, mount, origins) < 0)
        return -1;
    if (out->kind == SOURCE_VOLUME)
        out->kind = kind_of(plan, origins.items[0]);
    /* The host's programs are many, and hold neither sockets nor keys. */
    bool searched = (out->kind == SOURCE_HOST || out->kind == SOURCE_VOLUME) &&
                    !path_within_any(file->path, program_folders);
    return folder && searched ? judge_contents(plan, mount, out) : 0;
}

int judge_rootfs(struct hardened *plan, const struct file_facts *root)
{
    /* Engines keep roots under /run and in their data, so lying under those is no fault. */
    const char *why = relation_to_any(root->path, system_folders, false);
    if (!why)
        why = relation_to_any(root->path, engine_folders, false);
    if (!why)
        why = relation(root->path, "/root", false);
    if (!why)
        why = relation(root->path, plan->request.host->state_root, false);
    if (!why)
        why = relation(root->path, plan->request.policy->audit.dir, false);
    if (!why && root->on_kernel_filesystem)
        why = "is on one of the kernel's own filesystems";
    if (why)
        return fail("refused: the root filesystem %s %s", root->path, why);
    return S_ISDIR(root->mode) ? 0 : fail("the root filesystem %s is not a folder", root->path);
}
