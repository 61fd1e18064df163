/* Docker's daemon.json. */
#include <string.h>

#include "base/json_read.h"
#include "commands/setup/engine.h"

struct daemon {
    struct json *document;
    const struct json *runtimes;
    const char *default_runtime;
};

static int read_daemon(const char *text, struct daemon *daemon)
{
    static const struct json_field fields[] = {
        FIELD("runtimes", json_read_tree, struct daemon, runtimes),
        FIELD("default-runtime", json_read_text, struct daemon, default_runtime),
        {0},
    };
    *daemon = (struct daemon){0};
    if (!text[strspn(text, " \t\r\n")])
        text = "{}";
    if (json_parse(text, strlen(text), 0, &daemon->document) < 0 ||
        json_read_object(daemon->document, fields, daemon) < 0 ||
        (daemon->runtimes && json_expect(daemon->runtimes, JSON_OBJECT) < 0))
        return -1;
    JSON_EACH(entry, daemon->runtimes)
        if (json_expect(entry, JSON_OBJECT) < 0)
            return -1;
    return 0;
}

/* Writes `old` with the member that `keys` leads to set to `text`, or left out if that is NULL. */
static void put_changed(struct json_writer *writer, const char *key, const struct json *old,
                        const char *const *keys, const char *text)
{
    if (!*keys) {
        json_put_text(writer, key, text);
        return;
    }
    bool found = false;
    json_open_object(writer, key);
    JSON_EACH(member, old) {
        if (text_equal(member->key, *keys)) {
            found = true;
            put_changed(writer, *keys, member, keys + 1, text);
        } else {
            json_put_tree(writer, member->key, member);
        }
    }
    if (!found)
        put_changed(writer, *keys, NULL, keys + 1, text);
    json_close_object(writer);
}

static int edit(struct config_file *file, const struct runtime *runtime)
{
    struct daemon daemon;
    if (read_daemon(file->text, &daemon) < 0)
        return -1;
    const struct json *entry = json_get(daemon.runtimes, runtime->name);
    if (runtime->path ? text_equal(json_get_text(entry, "path"), runtime->path) : !entry)
        return 0;
    if (runtime->path && json_get(entry, "runtimeType"))
        return fail("the runtime %s has a runtimeType; remove that entry first", runtime->name);
    if (!runtime->path && text_equal(daemon.default_runtime, runtime->name))
        return fail_still_default(runtime->name);

    const char *keys[] = {"runtimes", runtime->name, runtime->path ? "path" : NULL, NULL};
    if (!runtime->path && daemon.runtimes->size == 1)
        keys[1] = NULL;
    AUTO_BUFFER struct buffer text = {0};
    struct json_writer writer;
    json_begin(&writer, &text, true);
    put_changed(&writer, NULL, daemon.document, keys, runtime->path);
    json_end(&writer);
    file->text = arena_copy(text.data, text.size);
    return 0;
}

static int list(const struct config_file *file, runtime_list *out)
{
    struct daemon daemon;
    if (read_daemon(file->text, &daemon) < 0)
        return -1;
    JSON_EACH(entry, daemon.runtimes)
        *LIST_ADD(out) = (struct runtime){entry->key, json_get_text(entry, "path")};
    return 0;
}

const struct engine_setup docker_engine = {
    .name = "docker",
    .program = "dockerd",
    .config = "/etc/docker/daemon.json",
    .reload = "systemctl reload docker",
    .usage = "docker run --runtime=",
    .edit = edit,
    .list = list,
};
