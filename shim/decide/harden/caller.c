/* Who is asking. Docker's users can forge any annotation, so under Docker none names a Pod. */
#include <fnmatch.h>
#include <string.h>

#include "base/path.h"
#include "decide/harden/steps.h"

const char *const engine_names[] = {
    [ENGINE_OCI] = "oci",       [ENGINE_DOCKER] = "docker",   [ENGINE_KUBERNETES] = "kubernetes",
    [ENGINE_PODMAN] = "podman", [ENGINE_SANDBOX] = "sandbox",
};

static const struct pod_annotations {
    const char *type, *id, *uid, *namespace, *pod, *container, *image;
} pod_dialects[] = {
    {"io.kubernetes.cri.container-type", "io.kubernetes.cri.sandbox-id",
     "io.kubernetes.cri.sandbox-uid", "io.kubernetes.cri.sandbox-namespace",
     "io.kubernetes.cri.sandbox-name", "io.kubernetes.cri.container-name",
     "io.kubernetes.cri.image-name"},
    {"io.kubernetes.cri-o.ContainerType", "io.kubernetes.cri-o.SandboxID", "io.kubernetes.pod.uid",
     "io.kubernetes.pod.namespace", "io.kubernetes.pod.name", "io.kubernetes.container.name",
     "io.kubernetes.cri-o.ImageName"},
};

const char *caller_setting(pairs annotations, strings env, const char *name, const char *variable)
{
    const char *value = pairs_get(annotations, arena_format("agentsbx.%s", name));
    if (!value)
        value = env_get(env, variable);
    return value && *value ? value : NULL;
}

/* Each storage driver keeps a container's root at a fixed depth in the engine's data. */
static const char *data_root_of(const char *rootfs)
{
    static const char *const layouts[] = {
        "overlay2/*/merged",
        "overlay/*/merged",
        "fuse-overlayfs/*/merged",
        "vfs/dir/*",
        "btrfs/subvolumes/*",
        "zfs/graph/*",
        "aufs/mnt/*",
        "devicemapper/mnt/*/rootfs",
        "rootfs/*/*", /* Docker with containerd's image store: rootfs/SNAPSHOTTER/ID */
    };
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        const char *root = rootfs;
        for (size_t depth = strings_split(layouts[i], "/").count; depth; depth--)
            root = path_parent(root);
        if (!text_equal(root, "/") && fnmatch(layouts[i], rootfs + strlen(root) + 1, 0) == 0)
            return root;
    }
    return NULL;
}

const struct json *parse_or_null(const char *text)
{
    struct json *document;
    return text && json_parse(text, strlen(text), 0, &document) == 0 ? document : NULL;
}

const struct json *docker_file(const struct plan *plan, const char *name)
{
    const char *root = plan->caller.data_root;
    if (!root)
        return NULL;
    const char *path = arena_format("%s/containers/%s/%s", root, plan->request.id, name);
    return parse_or_null(plan->request.host->read(path));
}

/* Docker puts neither name nor image in the config, but keeps them beside the container's files. */
static void read_docker_names(const struct plan *plan, struct caller *caller)
{
    const struct json *config = docker_file(plan, "config.v2.json");
    const char *name = json_get_text(config, "Name");
    caller->container = name ? name + (*name == '/') : NULL;
    caller->image = json_get_text(json_get(config, "Config"), "Image");
}

static void read_pod(pairs annotations, struct caller *caller)
{
    for (size_t i = 0; i < COUNT_OF(pod_dialects) && !caller->pod_id; i++) {
        const struct pod_annotations *keys = &pod_dialects[i];
        caller->pod_id = pairs_get(annotations, keys->id);
        if (!caller->pod_id)
            continue;
        caller->engine = ENGINE_KUBERNETES;
        caller->pod_holder = text_equal(pairs_get(annotations, keys->type), "sandbox");
        caller->pod_uid = pairs_get(annotations, keys->uid);
        caller->namespace = pairs_get(annotations, keys->namespace);
        caller->pod = pairs_get(annotations, keys->pod);
        caller->container = pairs_get(annotations, keys->container);
        caller->image = pairs_get(annotations, keys->image);
    }
}

int identify_caller(struct plan *plan)
{
    const struct request *request = &plan->request;
    const struct spec *spec = request->spec;
    struct caller *caller = &plan->caller;
    caller->session =
        caller_setting(spec->annotations, spec->process.env, "session", "AGENTSBX_SESSION");
    if (!request->bundle) {
        caller->engine = ENGINE_SANDBOX;
        return 0;
    }

    caller->data_root = data_root_of(path_clean(spec->root.path));
    if (text_after(path_name(path_parent(request->bundle)), "moby")) {
        caller->engine = ENGINE_DOCKER;
        read_docker_names(plan, caller);
    } else if (text_equal(pairs_get(spec->annotations, "io.container.manager"), "libpod")) {
        caller->engine = ENGINE_PODMAN;
    } else if (pairs_get(spec->annotations, pod_dialects[0].id) &&
               pairs_get(spec->annotations, pod_dialects[1].id)) {
        /* Each engine overwrites its own keys, so a Pod's author can forge only the other's. */
        return fail("refused: the config has both containerd's and CRI-O's Pod annotations");
    } else {
        read_pod(spec->annotations, caller);
    }
    return 0;
}
