/*
 * All that hardening knows of the machine. It asks through these functions and makes no system
 * call itself, so tests can stand in any host. host/host.c answers for the real one.
 */
#pragma once

#include <sys/resource.h>
#include <sys/stat.h>

#include "lib/spec/spec.h"

struct file_facts {
    const char *path; /* with every link resolved, as far as the path exists */
    bool exists;
    bool on_kernel_filesystem;   /* proc, sysfs and their kin */
    bool on_indirect_filesystem; /* overlay, FUSE or a network one: its files are elsewhere */
    bool is_privileged;          /* setuid, setgid, or with file capabilities */
    mode_t mode;
    uid_t uid;
    gid_t gid;
    dev_t device;
    ino_t inode;
    uint64_t mount_id;
};

/* The paths are relative to the folder. */
struct folder_facts {
    strings sockets;
    strings key_folders; /* those with one of the names asked about */
    strings closed;      /* folders that could not be searched, though their owner can open them */

    /* Only for a folder that will be writable. */
    strings privileged;
    strings repositories; /* the folders that git might take for one, by their whole paths */
    strings notable;      /* as in struct shared_folder */
};

/* A file or folder from which the host's git takes settings or programs, or a link to one. */
struct git_path {
    const char *path;
    const char *top; /* the folder in which git would be started, or NULL for any */
};
typedef LIST(struct git_path) git_paths;

/* `text` is the start of the file, and a NUL follows it. */
typedef bool file_test(const char *name, const char *text, size_t size);

struct top_entry {
    const char *path;
    bool is_new; /* it is on the container's own layer, and not in the image */
};
typedef LIST(struct top_entry) top_entries;

/* The namespaces of a running container of the same Pod, as paths to join. */
struct pod_namespaces {
    const char *network, *ipc, *uts;
};

struct host {
    /* A file that is missing is a failure. */
    int (*look)(const char *path, struct file_facts *out);
    mode_t (*entry_type)(const char *path); /* follows no final link; 0 if it is missing */
    /* Where a file really lies, seen through bind mounts; then the same for each mount below it. */
    int (*origins)(const struct file_facts *file, bool below, strings *out);
    int (*search)(const char *folder, const char *const *key_folders, bool writable,
                  struct folder_facts *out);
    git_paths (*git_inputs)(strings shares, strings repositories, size_t most);
    const char *(*read)(const char *path); /* a small regular file, or NULL */
    /* Tries a file, or a folder's files down to `depth`. What cannot be read passes the test. */
    bool (*any_file)(const char *path, size_t depth, file_test *test);
    /* Whether a process of root's listens on this socket. The path may hold no link. */
    bool (*root_listens)(const char *path);

    /* `root` is NULL for one that starts empty. */
    struct file_facts (*look_in_image)(const char *root, const char *path);
    const char *(*read_in_image)(const char *root, const char *path);
    bool (*is_empty_in_image)(const char *root, const char *path);
    /* The host folder that takes the writes to this root and to no other, or NULL. */
    const char *(*own_layer)(const struct file_facts *root);
    int (*list_top)(const char *root, const char *own_layer, top_entries *out);

    /* False unless `network` names the engine's namespace for that Pod, run under that policy. */
    bool (*find_pod)(const struct host *host, const char *pod_id, const char *policy,
                     const char *network, struct pod_namespaces *out);
    uint64_t (*highest_rlimit)(int resource);
    disk_settings (*disks)(void);

    const char *state_root;
    strings private_paths; /* the runtime's state and cache */
    const char *binary;
    unsigned cpu_count;
};
