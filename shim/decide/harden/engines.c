/*
 * Where the engines keep their data, and which of it belongs to this container.
 *
 * A caller chooses the source of a mount, so a source never vouches for itself. It is compared with
 * whole paths that come from the bundle, the root filesystem and the engines' defaults.
 */
#include <string.h>

#include "base/path.h"
#include "decide/harden/steps.h"

#define CRI_FOLDER "io.containerd.grpc.v1.cri"

/* The defaults of Docker, containerd, Podman, CRI-O and the Kubernetes distributions. */
const char *const engine_folders[] = {
    "/var/lib/docker",    "/var/lib/containerd", "/var/lib/containers",
    "/var/lib/crio",      "/var/lib/kubelet",    "/var/lib/etcd",
    "/var/lib/cni",       "/var/lib/rancher",    "/var/lib/k0s",
    "/var/lib/minikube",  "/var/lib/microshift", "/var/lib/kubernetes",
    "/var/snap/microk8s", "/var/snap/k8s",       "/var/snap/docker",
    "/var/log/pods",      "/var/log/containers", NULL,
};
/* Those of Talos, kOps, GKE, RKE and the CNI plugins. Off a node these are ordinary names. */
static const char *const node_folders[] = {
    "/system", "/var/system", "/srv/kubernetes", "/home/kubernetes", "/opt/rke", "/opt/cni", NULL,
};
static const char *const kubelet_roots[] = {
    "/var/lib/kubelet",
    "/var/lib/k0s/kubelet",
    "/var/snap/microk8s/common/var/lib/kubelet",
    NULL,
};
static const char *const containerd_roots[] = {
    "/run/containerd",
    "/var/lib/containerd",
    "/var/lib/rancher/k3s/agent/containerd",
    "/var/lib/rancher/rke2/agent/containerd",
    "/var/lib/k0s/containerd",
    "/var/snap/microk8s/common/var/lib/containerd",
    "/var/snap/k8s/common/var/lib/containerd",
    NULL,
};

/* What engines mount from a container's own folder, which also holds its settings and its log. */
static const char *const own_files[] = {
    "hosts", "hostname", "resolv.conf", "localtime",     "passwd",
    "group", "shm",      "mounts/shm",  ".containerenv", NULL,
};
static const char *const own_folders[] = {"secrets", "mounts/secrets", "run/secrets", NULL};

/* What follows "FOLDER/INNER/" in the path, for the first of the folders that it lies in. */
static const char *inside(const char *path, strings folders, const char *inner)
{
    const char *rest = NULL;
    EACH(folder, folders)
        if (!rest)
            rest = text_after(path, arena_format("%s/%s/", *folder, inner));
    return rest;
}

static size_t depth_of(const char *relative)
{
    return relative ? strings_split(relative, "/").count : 0;
}

/* What comes before the marker, or NULL. The marker starts with a slash. */
static const char *before(const char *path, const char *marker)
{
    const char *found = path ? strstr(path, marker) : NULL;
    return found && found != path ? arena_copy(path, (size_t)(found - path)) : NULL;
}

static void add_place(const struct plan *plan, strings *places, const char *path)
{
    if (path && plan->request.host->entry_type(path))
        add_with_origin(plan->request.host, places, path);
    else if (path)
        strings_add(places, path);
}

static const char *configured_docker_root(const struct host *host)
{
    const struct json *settings = parse_or_null(host->read("/etc/docker/daemon.json"));
    const char *root = json_get_text(settings, "data-root");
    return root && *root == '/' ? path_clean(root) : NULL;
}

/* The kubelet's --root-dir shows only in the Pod's mounts. No sandbox runs as root, so none can
 * imitate a folder in which root listens on the kubelet's socket. */
static void find_kubelet(const struct plan *plan, struct engine_places *places)
{
    const char *marker = arena_format("/pods/%s/", plan->caller.pod_uid);
    strings tried = strings_from(kubelet_roots);
    EACH(root, tried)
        add_place(plan, &places->kubelet, *root);
    EACH(mount, plan->request.spec->mounts) {
        const char *root = mount->kind == MOUNT_BIND ? before(mount->source, marker) : NULL;
        if (!root || strings_contain(tried, root))
            continue;
        strings_add(&tried, root);
        struct file_facts folder;
        if (plan->request.host->look(root, &folder) == 0 &&
            plan->request.host->root_listens(path_from(folder.path, "pod-resources/kubelet.sock")))
            add_place(plan, &places->kubelet, folder.path);
    }
}

/* containerd keeps bundles in its state folder and writable layers in its root folder. */
static void find_containerd(const struct plan *plan, struct engine_places *places)
{
    const struct host *host = plan->request.host;
    struct file_facts root;
    const char *image = plan->request.spec->root.path;
    const char *layer = image && host->look(image, &root) == 0 ? host->own_layer(&root) : NULL;
    add_place(plan, &places->containerd, before(layer, "/io.containerd.snapshotter."));
    add_place(plan, &places->containerd, before(plan->request.bundle, "/io.containerd.runtime."));
    if (plan->caller.pod_id)
        for (const char *const *known = containerd_roots; *known; known++)
            add_place(plan, &places->containerd, *known);
}

/* Podman and CRI-O give each container STORE/DRIVER-containers/ID/userdata in two stores, one on
 * disk and one in /run. The bundle is one of those two folders. */
static void find_stores(const struct plan *plan, struct engine_places *places)
{
    const char *bundle = plan->request.bundle;
    const char *containers = path_parent(path_parent(bundle));
    if (!text_equal(path_name(bundle), "userdata") || !text_ends_with(containers, "-containers"))
        return;
    const char *own = arena_format("%s/%s/userdata", path_name(containers), plan->request.id);
    strings stores = places->volume_roots.count ? STRINGS(plan->caller.data_root) : (strings){0};
    strings_extend(&stores, STRINGS(path_parent(containers), "/run/containers/storage"));
    /* Podman's --runroot shows only in its mounts. In /run, no sandbox can have imitated it. */
    EACH(mount, plan->request.spec->mounts) {
        const char *store = before(mount->source, arena_format("/%s/", own));
        if (plan->caller.engine == ENGINE_PODMAN && store && path_within(path_clean(store), "/run"))
            strings_add(&stores, store);
    }
    strings found = {0};
    EACH(store, stores)
        add_place(plan, &found, *store);
    EACH(store, found) {
        strings_add(&places->own, path_from(*store, own));
        if (plan->caller.pod_id)
            strings_add(&places->own, arena_format("%s/%s/%s/userdata", *store,
                                                   path_name(containers), plan->caller.pod_id));
    }
    strings_extend(&places->data, found);
}

static const struct engine_places *engine_places(struct plan *plan)
{
    const struct caller *caller = &plan->caller;
    struct engine_places *places = &plan->engine_places;
    if (places->data.count)
        return places;
    const char *configured = configured_docker_root(plan->request.host);
    for (const char *const *folder = engine_folders; *folder; folder++)
        add_place(plan, &places->data, *folder);
    for (const char *const *folder = node_folders; caller->pod_id && *folder; folder++)
        if (plan->request.host->entry_type(*folder))
            add_place(plan, &places->data, *folder);
    add_place(plan, &places->data, configured);
    if (!plan->request.bundle)
        return places;

    const char *data_root = caller->data_root;
    if (!data_root && caller->engine == ENGINE_DOCKER)
        data_root = configured ? configured : "/var/lib/docker";
    add_place(plan, &places->volume_roots, data_root);
    EACH(root, places->volume_roots)
        strings_add(&places->own, arena_format("%s/containers/%s", *root, plan->request.id));
    find_stores(plan, places);
    find_containerd(plan, places);
    if (caller->pod_id && caller->pod_uid)
        find_kubelet(plan, places);
    EACH(root, places->containerd)
        if (caller->pod_id)
            strings_add(&places->own,
                        arena_format("%s/" CRI_FOLDER "/sandboxes/%s", *root, caller->pod_id));
    strings_extend(&places->data, places->volume_roots);
    strings_extend(&places->data, places->containerd);
    strings_extend(&places->data, places->kubelet);
    return places;
}

/* k3s and MicroK8s keep the folders of persistent volume claims in their own data. Each is named
 * after its namespace, and a Pod can ask for any claim of its namespace. */
static bool is_claim_of_namespace(const struct plan *plan, const char *path)
{
    const char *namespace = plan->caller.namespace;
    const char *k3s = text_after(path, "/var/lib/rancher/k3s/storage/pvc-");
    const char *microk8s = text_after(path, "/var/snap/microk8s/common/default-storage/");
    if (namespace && k3s)
        return text_after(k3s + strcspn(k3s, "_/"), arena_format("_%s_", namespace));
    return namespace && microk8s && text_after(microk8s, arena_format("%s-", namespace));
}

strings engine_data_apart_from(struct plan *plan, const char *path)
{
    return is_claim_of_namespace(plan, path) ? (strings){0} : engine_places(plan)->data;
}

static bool is_own_file(const struct engine_places *places, const char *path)
{
    EACH(folder, places->own) {
        const char *name = text_after(path, arena_format("%s/", *folder));
        if (name && (text_among(name, own_files) || path_within_any(name, own_folders)))
            return true;
    }
    return false;
}

static const char *in_pod(struct plan *plan, const char *path, const char *folder)
{
    const char *uid = plan->caller.pod_uid;
    return uid ? inside(path, engine_places(plan)->kubelet, arena_format("pods/%s/%s", uid, folder))
               : NULL;
}

bool is_sub_path(struct plan *plan, const char *path)
{
    const char *docker = inside(path, engine_places(plan)->volume_roots, "tmp");
    return in_pod(plan, path, "volume-subpaths") ||
           (depth_of(docker) == 1 && text_after(docker, "safe-mount"));
}

enum source_kind engine_kind_of(struct plan *plan, const char *path)
{
    const struct engine_places *places = engine_places(plan);
    const char *pod = plan->caller.pod_id;
    /* volumes/PLUGIN/NAME, and the termination log in containers/NAME/RANDOM. */
    if (depth_of(in_pod(plan, path, "volumes")) >= 2 ||
        depth_of(in_pod(plan, path, "containers")) == 2 || in_pod(plan, path, "volume-subpaths"))
        return SOURCE_POD;
    /* A VOLUME line of the image. */
    if (pod && inside(path, places->containerd,
                      arena_format(CRI_FOLDER "/containers/%s/volumes", plan->request.id)))
        return SOURCE_POD;
    if (is_own_file(places, path) ||
        (pod &&
         inside(path, places->containerd, arena_format(CRI_FOLDER "/image-volumes/%s", pod))))
        return SOURCE_ENGINE;
    const char *volume = inside(path, places->volume_roots, "volumes");
    if (volume && strchr(volume, '/') && path_within(strchr(volume, '/'), "/_data"))
        return SOURCE_VOLUME;
    return is_sub_path(plan, path) ? SOURCE_VOLUME : SOURCE_HOST;
}

/* The kubelet stages every Pod's disks in one folder, which a hostPath with a subPath can name too.
 * A subPath of the Pod's own disk has the whole disk mounted among its volumes. */
bool is_own_staged_disk(struct plan *plan, const struct file_facts *file, const char *origin)
{
    const char *sub_path = in_pod(plan, file->path, "volume-subpaths");
    bool staged = inside(origin, engine_places(plan)->kubelet, "plugins/kubernetes.io");
    if (!staged || !sub_path)
        return staged;
    struct file_facts whole;
    const char *pod =
        path_parent(path_clean(arena_copy(file->path, (size_t)(sub_path - file->path))));
    const char *path = arena_format("%s/volumes/kubernetes.io~csi/%.*s/mount", pod,
                                    (int)strcspn(sub_path, "/"), sub_path);
    return plan->request.host->look(path, &whole) == 0 && whole.device == file->device;
}
