/* A host for hardening to ask. A path's last part says what is there; any other is a folder. */
#pragma once

#include <string.h>

#include "base/path.h"
#include "decide/harden/harden.h"

#define FAKE_ID "93b7d0ab7fdcf4f6cdee7cec1396ae5b3ec42ca0d595bc971db3921db742f92d"
#define FAKE_DOCKER_BUNDLE(id) path_from("/run/containerd/moby", id)
#define FAKE_POD "f242f327611a0da8ed7622ed0c50e3c13d813ed43581b5bc391abe63aadf07fa"
#define FAKE_POD_DATA "/var/lib/kubelet/pods/f27d151a-96cd-44e7-a679-6e3ac1fdb692"
#define FAKE_SUB_PATHS FAKE_POD_DATA "/volume-subpaths"
#define FAKE_STATE "/srv/agentsbx/state"

enum {
    FAKE_OWNER = 1000,
    FAKE_DISK_MAJOR = 8,
    FAKE_MOST_FILES = 1 << 20,
};

static inline const char *fake_follow(const char *path, const struct pair *links)
{
    path = path_clean(path);
    for (; links->key; links++)
        if (path_within(path, links->key))
            return path_clean(arena_format("%s%s", links->value, text_after(path, links->key)));
    return path;
}

static inline mode_t fake_mode(const char *path)
{
    const char *name = path_name(path);
    if (text_ends_with(name, ".sock"))
        return S_IFSOCK | 0660;
    if (TEXT_IS_ONE_OF(name, "sda", "fifo"))
        return (*name == 's' ? S_IFBLK : S_IFIFO) | 0660;
    if (TEXT_IS_ONE_OF(name, "hosts", "hostname", "resolv.conf", "localtime", "shadow", "config",
                       "dockerd", "token", "file"))
        return S_IFREG | (strstr(path, "group-writable") ? 0664 : 0644);
    return S_IFDIR | (text_equal(path, "/tmp") ? 01777 : 0755);
}

static inline int fake_look(const char *path, struct file_facts *out)
{
    static const struct pair links[] = {{"/var/run", "/run"},
                                        {"/srv/link-to-etc", "/etc"},
                                        {"/srv/link-to-data", "/srv/data"},
                                        {"/proc/14578/exe", "/usr/bin/dockerd"},
                                        {"/proc/472/exe", "/usr/bin/dockerd"},
                                        {"/proc/472/root", "/"},
                                        {"/proc/1000/exe", "/usr/bin/dockerd"},
                                        {"/proc/2000/exe", "/opt/group-writable/dockerd"},
                                        {0}};
    path = fake_follow(path, links);
    if (strstr(path, "missing") || strstr(path, "~csi/foreign/"))
        return fail("%s: no such file or directory", path);
    uid_t owner =
        path_within(path, "/srv") || path_within(path, "/home") || text_equal(path, "/proc/1000")
            ? FAKE_OWNER
            : 0;
    bool indirect = strstr(path, "overlaid") || text_ends_with(path, "/merged");
    *out = (struct file_facts){
        .path = path,
        .exists = true,
        .on_kernel_filesystem = path_within(path, "/mnt/procfs"),
        .on_indirect_filesystem = indirect,
        .mode = fake_mode(path),
        .uid = owner,
        .gid = owner,
        .device = indirect ? 2 : 1,
        .inode = strlen(path),
        .mount_id = 1,
    };
    return 0;
}

static inline mode_t fake_entry_type(const char *path)
{
    bool there = path_within(path, "/srv/repo/.git") || text_equal(path, "/var/lib/docker") ||
                 TEXT_IS_ONE_OF(path, "/home/user/.ssh", FAKE_SUB_PATHS "/home/.ssh",
                                "/srv/data/volumes/keys/_data/.ssh", "/system");
    return there ? fake_mode(path) & S_IFMT : 0;
}

static inline int fake_origins(const struct file_facts *file, bool below, strings *out)
{
    static const struct pair binds[] = {
        {"/var/log", "/mnt/disk/log"},
        {"/var/lib/docker", "/mnt/big/docker"},
        {FAKE_SUB_PATHS "/home", "/home/user"},
        {FAKE_SUB_PATHS "/live", "/srv/live"},
        {FAKE_SUB_PATHS "/repo", "/srv/repo"},
        {FAKE_SUB_PATHS "/own", FAKE_POD_DATA "/volumes/kubernetes.io~empty-dir/own"},
        {FAKE_SUB_PATHS "/disk", "/var/lib/kubelet/plugins/kubernetes.io/csi/disk/globalmount"},
        {FAKE_SUB_PATHS "/foreign", "/var/lib/kubelet/plugins/kubernetes.io/csi/other/globalmount"},
        {0}};
    strings_add(out, strstr(file->path, "bound-etc") ? "/etc" : fake_follow(file->path, binds));
    if (below && text_equal(file->path, "/srv/above-proc"))
        strings_add(out, "/proc");
    return 0;
}

static inline int fake_search(const char *folder, const char *const *names, bool writable,
                              struct folder_facts *out)
{
    (void)writable;
    if (text_ends_with(folder, "/live"))
        out->sockets = STRINGS("run/agent.sock");
    if ((TEXT_IS_ONE_OF(folder, "/home/user", FAKE_SUB_PATHS "/home") ||
         text_ends_with(folder, "/keys/_data")) &&
        text_among(".ssh", names))
        out->key_folders = STRINGS(".ssh");
    return 0;
}

static inline git_paths fake_git_inputs(strings shares, strings repositories, size_t most)
{
    (void)shares;
    (void)repositories;
    (void)most;
    return (git_paths){0};
}

/* The claims are {"sub":"system:serviceaccount:a:b"}. */
#define FAKE_TOKEN "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJzeXN0ZW06c2VydmljZWFjY291bnQ6YTpiIn0.c2ln"

static inline bool fake_any_file(const char *path, size_t depth, file_test *test)
{
    const char *text = text_ends_with(path, "/api-access") ? FAKE_TOKEN : "mock";
    (void)depth;
    return test("file", text, strlen(text));
}

static inline bool fake_root_listens(const char *path)
{
    return text_equal(path, "/data/kubelet/pod-resources/kubelet.sock");
}

static inline const char *fake_read(const char *path)
{
    return text_ends_with(path, "/config.v2.json")
               ? "{\"Name\": \"/job\", \"Config\": {\"Image\": \"python:3.12\"}}"
               : NULL;
}

static inline struct file_facts fake_look_in_image(const char *root, const char *path)
{
    static const struct pair links[] = {{"/var/run", "/run"},
                                        {"/to-proc", "/proc"},
                                        {"/to-bin", "/usr/bin"},
                                        {"/to-root", "/"},
                                        {"/to-real", "/real"},
                                        {"/real/keep", "/away"},
                                        {0}};
    path = fake_follow(fake_follow(path, links), links);
    bool exists = root && !path_within(path, "/home/sandbox");
    return (struct file_facts){
        .path = path, .exists = exists, .mode = exists ? fake_mode(path) : 0};
}

static inline const char *fake_read_in_image(const char *root, const char *path)
{
    if (root && text_equal(path, "/etc/passwd"))
        return "root:x:0:0:root:/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n"
               "nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n";
    return root && text_equal(path, "/etc/group") ? "root:x:0:\nnogroup:x:65534:\n" : NULL;
}

static inline bool fake_is_empty_in_image(const char *root, const char *path)
{
    (void)root;
    return text_equal(path, "/home/app");
}

static inline const char *fake_own_layer(const struct file_facts *root)
{
    return text_ends_with(root->path, "/merged") ? path_from(path_parent(root->path), "diff")
                                                 : NULL;
}

static inline int fake_list_top(const char *root, const char *own_layer, top_entries *out)
{
    static struct top_entry entries[] = {
        {"/usr", false}, {"/data", false}, {"/tmp", false}, {"/made", true}, {"/lib", true}};
    (void)root;
    (void)own_layer;
    *out = (top_entries){entries, COUNT_OF(entries)};
    return 0;
}

static inline bool fake_find_pod(const struct host *host, const char *pod_id, const char *policy,
                                 const char *network, struct pod_namespaces *out)
{
    (void)host;
    (void)policy;
    *out = (struct pod_namespaces){"/pod/net", "/pod/ipc", "/pod/uts"};
    return text_equal(pod_id, FAKE_POD) && text_equal(network, "/proc/218/ns/net");
}

static inline uint64_t fake_highest_rlimit(int resource)
{
    return resource == RLIMIT_NOFILE ? FAKE_MOST_FILES : RLIM_INFINITY;
}

static inline disk_settings fake_disks(void)
{
    disk_settings disks = {0};
    LIST_ADD(&disks)->major = FAKE_DISK_MAJOR;
    return disks;
}

static inline const struct host *fake_host(void)
{
    static const char *private_paths[] = {FAKE_STATE, NULL};
    static const struct host host = {
        .look = fake_look,
        .entry_type = fake_entry_type,
        .origins = fake_origins,
        .search = fake_search,
        .git_inputs = fake_git_inputs,
        .read = fake_read,
        .any_file = fake_any_file,
        .root_listens = fake_root_listens,
        .look_in_image = fake_look_in_image,
        .read_in_image = fake_read_in_image,
        .is_empty_in_image = fake_is_empty_in_image,
        .own_layer = fake_own_layer,
        .list_top = fake_list_top,
        .find_pod = fake_find_pod,
        .highest_rlimit = fake_highest_rlimit,
        .disks = fake_disks,
        .state_root = FAKE_STATE,
        .private_paths = {private_paths, 1},
        .binary = "/opt/agentsbx/bin/agentsbx",
        .cpu_count = 16,
    };
    return &host;
}

/* Makes paths absolute as spec_load does, and hardens. */
static inline int fake_harden(const char *id, const char *bundle, struct spec *spec,
                              const struct policy *policy, struct plan *out)
{
    spec->root.path = path_from(bundle, spec->root.path);
    EACH(mount, spec->mounts)
        if (mount->kind == MOUNT_BIND)
            mount->source = path_from(bundle, mount->source);
    struct request request = {
        .id = id, .bundle = bundle, .spec = spec, .policy = policy, .host = fake_host()};
    const struct plan *plan;
    bool passed = harden(&request, &plan);
    *out = *plan;
    return passed ? 0 : -1;
}
