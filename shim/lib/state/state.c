#include "lib/state/state.h"

#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "base/walk.h"

/* Engines share the root with runc, whose file is state.json. */
#define STATE_FILE "agentsbx.json"
#define PIDS_FILE "pids"
#define STARTED_FILE "started"
#define MARKER_PREFIX "run-"

const char *const status_names[] = {"creating", "created", "running", "paused", "stopped"};

int state_check_id(const char *id)
{
    enum {
        MAX_ID = 200
    };
    size_t size = strspn(id, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-.");
    if (!size || id[size] || size > MAX_ID || id[0] == '.')
        return fail("the id \"%.80s\" is not 1 to %d letters, digits and _+-. with no dot first",
                    id, MAX_ID);
    return 0;
}

static int fail_unknown(const char *id)
{
    errno = ENOENT;
    return fail("container %s does not exist", id); /* engines look for these words */
}

int state_open_folder(const char *root, const char *id)
{
    errno = EINVAL;
    if (state_check_id(id) < 0)
        return -1;
    int dir = open(path_from(root, id), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (dir < 0)
        return errno == ENOENT ? fail_unknown(id) : fail_errno("open the state of %s", id);
    return dir;
}

static enum walk_next note_id(void *ids, const struct walk_entry *entry)
{
    if (entry->type == DT_DIR &&
        faccessat(entry->dir, path_from(entry->name, STATE_FILE), F_OK, 0) == 0)
        strings_add(ids, arena_text(entry->name));
    return WALK_SKIP;
}

strings state_list(const char *root)
{
    strings ids = {0};
    AUTO_CLOSE int top = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top >= 0 && walk_tree(top, 0, note_id, &ids) == 0)
        strings_sort(ids);
    return ids;
}

int state_reopen(const struct state *state)
{
    int dir = openat(state->dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return dir < 0 ? fail_errno("open the state of %s", state->id) : dir;
}

int state_lock(const struct state *state)
{
    const char *id = state->id;
    int dir = state->dir;
    struct stat folder;
    if (TEMP_FAILURE_RETRY(flock(dir, LOCK_EX)) < 0 || fstat(dir, &folder) < 0)
        return fail_errno("lock the state of %s", id);
    return folder.st_nlink ? 0 : fail_unknown(id); /* deleted while we waited */
}

int state_create(struct state *state)
{
    const char *path = path_from(state->root, state->id);
    state->dir = -1;
    if (mkdir(path, 0700) < 0 &&
        (errno != ENOENT || make_folders(state->root, 0700) < 0 || mkdir(path, 0700) < 0))
        return errno == EEXIST ? fail("container %s already exists", state->id)
                               : fail_errno("make the state folder %s", path);
    state->dir = state_open_folder(state->root, state->id);
    if (state->dir >= 0 && state_lock(state) == 0)
        return 0;
    if (errno != ENOENT)
        rmdir(path);
    close_fd(&state->dir);
    return -1;
}

static void write_annotations(struct json_writer *writer, pairs annotations)
{
    json_open_object(writer, "annotations");
    EACH(annotation, annotations)
        json_put_text(writer, annotation->key, annotation->value);
    json_close_object(writer);
}

int state_save(const struct state *state)
{
    AUTO_BUFFER struct buffer text = {0};
    struct json_writer writer;
    json_begin(&writer, &text, false);
    json_open_object(&writer, NULL);
    json_put_text(&writer, "bundle", state->bundle);
    json_put_text(&writer, "rootfs", state->rootfs);
    json_put_text(&writer, "created", state->created);
    write_annotations(&writer, state->annotations);
    cgroups_write(&writer, "cgroups", &state->cgroups);
    audit_settings_write(&writer, "audit", &state->audit);
    spec_write_hooks(&writer, "prestart", state->prestart);
    spec_write_hooks(&writer, "poststart", state->poststart);
    spec_write_hooks(&writer, "poststop", state->poststop);
    json_put_bool(&writer, "rootfs_mounted_on_host", state->rootfs_mounted_on_host);
    json_put_bool(&writer, "never_root", state->never_root);
    json_close_object(&writer);
    json_end(&writer);
    if (replace_file(state->dir, STATE_FILE, text.data, text.size, 0600) < 0)
        return fail_within("the state folder %s", state->root);
    return 0;
}

int state_save_pids(struct state *state, pid_t init, pid_t monitor)
{
    /* Both are our children and not yet reaped, so neither pid can have been reused. */
    struct known_process known[2];
    memset(known, 0, sizeof known);
    known[0].pid = init;
    known[1].pid = monitor;
    if (process_start_time(init, &known[0].start_time) < 0 ||
        process_start_time(monitor, &known[1].start_time) < 0)
        return -1;
    state->init = known[0];
    state->monitor = known[1];
    return replace_file(state->dir, PIDS_FILE, known, sizeof known, 0600);
}

int state_mark_started(int dir)
{
    return mknodat(dir, STARTED_FILE, S_IFREG | 0600, 0) < 0 ? fail_errno("record the start") : 0;
}

static int read_files(struct state *state)
{
    static const struct json_field fields[] = {
        REQUIRED("bundle", json_read_text, struct state, bundle),
        FIELD("rootfs", json_read_text, struct state, rootfs),
        FIELD("created", json_read_text, struct state, created),
        FIELD("annotations", pairs_read, struct state, annotations),
        FIELD("cgroups", cgroups_read, struct state, cgroups),
        FIELD("audit", audit_settings_read, struct state, audit),
        FIELD("prestart", hooks_read, struct state, prestart),
        FIELD("poststart", hooks_read, struct state, poststart),
        FIELD("poststop", hooks_read, struct state, poststop),
        FIELD("rootfs_mounted_on_host", json_read_bool, struct state, rootfs_mounted_on_host),
        FIELD("never_root", json_read_bool, struct state, never_root),
        {0},
    };
    struct json *document;
    if (json_parse_file(state->dir, STATE_FILE, 0, &document) < 0) {
        if (errno != ENOENT)
            return -1;
        return faccessat(state->dir, "state.json", F_OK, 0) == 0
                   ? fail("container %s belongs to another runtime", state->id)
                   : 0;
    }
    if (json_read_object(document, fields, state) < 0)
        return fail_within("the state of %s", state->id);

    struct known_process known[2];
    AUTO_CLOSE int pids = openat(state->dir, PIDS_FILE, O_RDONLY | O_CLOEXEC);
    if (pids < 0 && errno == ENOENT)
        return 0;
    if (pids < 0 || read(pids, known, sizeof known) != sizeof known)
        return fail_errno("read the pids of %s", state->id);
    state->init = known[0];
    state->monitor = known[1];
    return 0;
}

static int load(const char *root, const char *id, bool locked, struct state *out)
{
    *out = (struct state){.root = root, .id = id, .dir = state_open_folder(root, id)};
    if (out->dir < 0 || (locked && state_lock(out) < 0))
        return -1;
    errno = 0;
    if (read_files(out) == 0)
        return 0;
    errno = EINVAL;
    return -1;
}

int state_load(const char *root, const char *id, struct state *out)
{
    return load(root, id, false, out);
}

int state_load_locked(const char *root, const char *id, struct state *out)
{
    return load(root, id, true, out);
}

int state_remove(struct state *state)
{
    AUTO_CLOSE int top = open(state->root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int result = top < 0 ? fail_errno("open %s", state->root) : remove_tree(top, state->id);
    /* A helper of a `create` that was killed may still be adding its few files. */
    for (int tries = 8; result < 0 && errno == ENOTEMPTY && tries; tries--)
        result = remove_tree(top, state->id);
    close_fd(&state->dir);
    return result;
}

int known_process_open(struct known_process process)
{
    uint64_t start_time;
    AUTO_CLOSE int pidfd = process.pid > 0 ? process_open(process.pid) : -1;
    /* If the pidfd's process outlives the look at its pid, the look was at that process. */
    if (pidfd < 0 || process_start_time(process.pid, &start_time) < 0 ||
        start_time != process.start_time || process_ended(pidfd, 0))
        return -1;
    return take_fd(&pidfd);
}

enum status state_status(const struct state *state)
{
    if (!state->init.pid)
        return flock(state->dir, LOCK_EX | LOCK_NB) < 0 ? STATUS_CREATING : STATUS_STOPPED;
    AUTO_CLOSE int init = known_process_open(state->init);
    if (init < 0)
        return STATUS_STOPPED;
    if (faccessat(state->dir, STARTED_FILE, F_OK, 0) < 0)
        return STATUS_CREATED;
    return cgroup_is_frozen(&state->cgroups) ? STATUS_PAUSED : STATUS_RUNNING;
}

void state_write(struct json_writer *writer, const struct state *state, enum status status)
{
    json_put_text(writer, "ociVersion", OCI_VERSION);
    json_put_text(writer, "id", state->id);
    json_put_signed(writer, "pid", status == STATUS_STOPPED ? 0 : state->init.pid);
    json_put_text(writer, "status", status_names[status]);
    json_put_text(writer, "bundle", state->bundle ? state->bundle : "");
    json_put_text(writer, "rootfs", state->rootfs);
    json_put_text(writer, "created", state->created);
    if (state->annotations.count)
        write_annotations(writer, state->annotations);
}

const char *run_marker_name(unsigned number)
{
    return arena_format(MARKER_PREFIX "%u", number);
}

int run_marker_take(int dir, unsigned number)
{
    AUTO_CLOSE int marker =
        openat(dir, run_marker_name(number), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return marker < 0 || flock(marker, LOCK_EX) < 0 ? fail_errno("record the run")
                                                    : take_fd(&marker);
}

void run_marker_clear(int dir, unsigned number, int *marker)
{
    unlinkat(dir, run_marker_name(number), 0);
    close_fd(marker);
}

/* The size is the flag: it needs no space on a full disk. */
int run_marker_set_started(int marker)
{
    return ftruncate(marker, 1) < 0 ? fail_errno("record the start") : 0;
}

bool run_marker_is_started(int marker)
{
    struct stat file;
    return fstat(marker, &file) == 0 && file.st_nlink && file.st_size;
}

int64_t run_marker_number(const char *name)
{
    const char *digits = text_after(name, MARKER_PREFIX);
    uint64_t number;
    return digits && text_to_number(digits, &number) && number <= UINT32_MAX ? (int64_t)number : -1;
}
