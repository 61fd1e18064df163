#include "workers/folders/sweep/sweep_note.h"

#include <unistd.h>

#include "base/fd.h"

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
    AUTO_BUFFER struct buffer text = {0};
    describe(sweep, &text);
    AUTO_CLOSE int note =
        openat(state_dir, SWEEP_NOTE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return note < 0 || write_all(note, text.data, text.size) < 0 ? fail_errno("write " SWEEP_NOTE)
                                                                 : 0;
}

int sweep_note_read(int state_dir, struct sweep *out)
{
    struct json *note;
    if (json_parse_file(state_dir, SWEEP_NOTE, 0, &note) < 0)
        return -1;
    *out = (struct sweep){.rootfs = json_get_text(note, "rootfs"),
                          .started_ns = json_get_number(note, "started_ns"),
                          .guards_git = json_get_number(note, "guards_git"),
                          .is_root = geteuid() == 0,
                          .claims.group = -1};
    JSON_EACH(alias, json_get(note, "aliases"))
        *LIST_ADD(&out->aliases) = (struct pair){alias->key, alias->text};
    JSON_EACH(noted, json_get(note, "folders")) {
        struct swept_folder folder = {.number = (uint32_t)out->folders.count,
                                      .source = json_get_text(noted, "source"),
                                      .destination = json_get_text(noted, "destination"),
                                      .top = {.st_dev = json_get_number(noted, "device"),
                                              .st_ino = json_get_number(noted, "inode")}};
        if (!folder.source || !folder.destination)
            return fail(SWEEP_NOTE " is damaged");
        JSON_EACH(path, json_get(noted, "unmade"))
            strings_add(&folder.unmade, path->text);
        *LIST_ADD(&out->folders) = folder;
    }
    return 0;
}
