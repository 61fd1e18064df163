#include "workers/folders/sweep/sweep_note.h"

#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/fd.h"

#define NOTE "sweep.json"
#define BEFORE "sweep.before" /* the keys of sweep.before, if it has any */

static int write_before(int state_dir, const struct key_table *before)
{
    AUTO_BUFFER struct buffer keys = {0};
    for (size_t i = 0; i < before->capacity; i++)
        if (before->slots[i].key)
            buffer_add(&keys, &before->slots[i].key, sizeof(uint64_t));
    return keys.size ? replace_file(state_dir, BEFORE, keys.data, keys.size, 0600) : 0;
}

static int read_before(int state_dir, struct key_table *before)
{
    AUTO_BUFFER struct buffer keys = {0};
    if (read_file(state_dir, BEFORE, SIZE_MAX, &keys) < 0)
        return errno == ENOENT ? 0 : -1;
    for (size_t at = 0; at + sizeof(uint64_t) <= keys.size; at += sizeof(uint64_t)) {
        uint64_t key;
        memcpy(&key, keys.data + at, sizeof key);
        table_add(before, key);
    }
    return 0;
}

static void describe(const struct sweep *sweep, struct buffer *text)
{
    struct json_writer json;
    json_begin(&json, text, false);
    json_open_object(&json, NULL);
    json_put_text(&json, "rootfs", sweep->rootfs);
    json_put_number(&json, "started_ns", sweep->started_ns);
    json_put_number(&json, "guards_git", sweep->guards_git);
    json_open_object(&json, "aliases");
    EACH(alias, sweep->aliases)
        json_put_text(&json, alias->key, alias->value);
    json_close_object(&json);
    json_open_array(&json, "folders");
    EACH(folder, sweep->folders) {
        json_open_object(&json, NULL);
        json_put_text(&json, "source", folder->source);
        json_put_text(&json, "destination", folder->destination);
        json_put_number(&json, "device", folder->top.st_dev);
        json_put_number(&json, "inode", folder->top.st_ino);
        json_put_strings(&json, "unmade", folder->unmade);
        json_close_object(&json);
    }
    json_close_array(&json);
    json_close_object(&json);
    json_end(&json);
}

int sweep_note_write(int state_dir, const struct sweep *sweep)
{
    if (write_before(state_dir, &sweep->before) < 0)
        return -1;
    AUTO_BUFFER struct buffer text = {0};
    describe(sweep, &text);
    AUTO_CLOSE int note = openat(state_dir, NOTE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (note < 0 || flock(note, LOCK_EX) < 0 || write_all(note, text.data, text.size) < 0)
        return fail_errno("write " NOTE);
    return take_fd(&note);
}

static void remove_note(int state_dir)
{
    unlinkat(state_dir, NOTE, 0);
    unlinkat(state_dir, BEFORE, 0);
}

void sweep_note_close(int state_dir, int note, int result)
{
    if (result == 0) {
        remove_note(state_dir);
    } else {
        AUTO_BUFFER struct buffer text = {0};
        struct json_writer json;
        json_begin(&json, &text, false);
        json_open_object(&json, NULL);
        json_put_text(&json, "failure", error_text());
        json_close_object(&json);
        json_end(&json);
        replace_file(state_dir, NOTE, text.data, text.size, 0600);
    }
    close(note);
}

/* A folder that is gone, or is another by now, is left alone. */
static int reopen_folder(struct sweep *sweep, const struct json *noted)
{
    struct shared_folder shared = {json_get_text(noted, "source"),
                                   json_get_text(noted, "destination"),
                                   json_get_number(noted, "device"),
                                   json_get_number(noted, "inode"),
                                   {0}};
    if (!shared.source || !shared.destination)
        return fail(NOTE " is damaged");
    if (sweep_add_folder(sweep, &shared) < 0)
        return errno == ENOENT || errno == ESTALE ? 0 : -1;
    struct swept_folder *folder = &sweep->folders.items[sweep->folders.count - 1];
    JSON_EACH(path, json_get(noted, "unmade"))
        strings_add(&folder->unmade, path->text);
    return 0;
}

static int sweep_from_note(int state_dir, struct sweep *sweep)
{
    struct json *note;
    if (json_parse_file(state_dir, NOTE, 0, &note) < 0)
        return -1;
    const char *failure = json_get_text(note, "failure");
    if (failure)
        return fail("%s", failure);
    sweep->rootfs = json_get_text(note, "rootfs");
    sweep->started_ns = json_get_number(note, "started_ns");
    sweep->guards_git = json_get_number(note, "guards_git");
    JSON_EACH(alias, json_get(note, "aliases"))
        *LIST_ADD(&sweep->aliases) = (struct pair){alias->key, alias->text};
    if (read_before(state_dir, &sweep->before) < 0)
        return -1;
    int result = 0;
    JSON_EACH(folder, json_get(note, "folders"))
        if (reopen_folder(sweep, folder) < 0)
            result = -1;
    return sweep_run(sweep) < 0 ? -1 : result;
}

int sweep_note_settle(int state_dir, const char *id, const struct audit_settings *audit,
                      const char **notice)
{
    AUTO_CLOSE int note = openat(state_dir, NOTE, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (note < 0 || TEMP_FAILURE_RETRY(flock(note, LOCK_EX)) < 0 ||
        fstatat(state_dir, NOTE, &status, 0) < 0)
        return errno == ENOENT ? 0 : fail_errno("wait for the sweeper");

    struct sweep sweep = {.id = id, .audit = audit, .is_root = geteuid() == 0, .claims.group = -1};
    /* An empty note was never finished, so nothing ran. */
    int result = status.st_size ? sweep_from_note(state_dir, &sweep) : 0;
    *notice = sweep_notice(&sweep);
    sweep_end(&sweep);
    unlinkat(state_dir, SWEEPER_SOCKET, 0);
    remove_note(state_dir); /* a failure is told once, and does not make the sandbox undeletable */
    return result;
}
