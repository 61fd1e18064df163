#include "commands/sandbox/result.h"

#include <nettle/base64.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void result_set_failure(struct result *result)
{
    result->outcome.exit_code = error_exit_code(125);
    result->failed_to_run = true;
    if (result->err.size && result->err.data[result->err.size - 1] != '\n')
        buffer_add_text(&result->err, "\n");
    buffer_add_text(&result->err, "agentsbx: ");
    buffer_add_escaped(&result->err, error_text());
    buffer_add_text(&result->err, "\n");
}

static void put_usage(struct json_writer *json, const struct outcome *outcome)
{
    json_open_object(json, "usage");
    json_put_number(json, "wall_ms", outcome->wall_ms);
    json_put_number(json, "cpu_ms", outcome->cpu_ms);
    json_put_number(json, "memory_peak_bytes", outcome->memory_peak_bytes);
    json_put_number(json, "stdout_bytes", outcome->stdout_bytes);
    json_put_number(json, "stderr_bytes", outcome->stderr_bytes);
    json_close_object(json);
}

/* Lines are "COUNT KIND NAME". A last one with no end was cut short, and is left out. */
static void put_blocked(struct json_writer *json, const char *lines)
{
    json_open_array(json, "blocked");
    for (const char *end; (end = strchr(lines, '\n')); lines = end + 1) {
        char *name = arena_copy(lines, (size_t)(end - lines));
        uint64_t count = strtoull(strsep(&name, " "), NULL, 10);
        json_open_object(json, NULL);
        json_put_text(json, "kind", strsep(&name, " "));
        json_put_text(json, "name", name && *name ? name : NULL);
        json_put_number(json, "count", count);
        json_close_object(json);
    }
    json_close_array(json);
}

static bool is_text(struct bytes content)
{
    uint32_t code;
    for (size_t at = 0, size; at < content.size; at += size)
        if (!(size = utf8_decode(content.data + at, content.size - at, &code)) || !code)
            return false;
    return true;
}

static void put_base64(struct json_writer *json, const char *key, struct bytes content)
{
    AUTO_BUFFER struct buffer encoded = {0};
    size_t size = BASE64_ENCODE_RAW_LENGTH(content.size);
    base64_encode_raw(buffer_reserve(&encoded, size), content.size, (const uint8_t *)content.data);
    json_put_bytes(json, key, encoded.data, size);
}

static void put_content(struct json_writer *json, struct bytes content)
{
    if (is_text(content))
        json_put_bytes(json, "text", content.data, content.size);
    else
        put_base64(json, "base64", content);
}

/*
 * Clients key files by path, so no two may come out alike. A byte that is not UTF-8 becomes U+FFFD
 * and two hex digits. So does each byte of a real U+FFFD, which could otherwise imitate that.
 */
static void put_path(struct json_writer *json, const char *path)
{
    AUTO_BUFFER struct buffer shown = {0};
    size_t size = strlen(path);
    for (size_t at = 0; at < size;) {
        uint32_t code;
        size_t length = utf8_decode(path + at, size - at, &code);
        if (length && code != 0xfffd) {
            buffer_add(&shown, path + at, length);
            at += length;
        } else {
            buffer_format(&shown, "\xef\xbf\xbd%02X", (unsigned char)path[at++]);
        }
    }
    json_put_bytes(json, "path", shown.data, shown.size);
    if (shown.size != size)
        put_base64(json, "path_base64", (struct bytes){path, size});
}

static void put_files(struct json_writer *json, const struct produce *produce)
{
    json_open_array(json, "files");
    EACH(file, produce->files) {
        json_open_object(json, NULL);
        put_path(json, file->path);
        json_put_number(json, "size", file->size);
        if (file->content.data)
            put_content(json, file->content);
        json_put_text(json, "error", file->problem);
        json_close_object(json);
    }
    json_close_array(json);
}

void result_write(struct json_writer *json, const struct result *result,
                  const struct runner *runner)
{
    if (result->id)
        json_put_text(json, "id", result->id);
    else
        json_put_null(json, "id");
    json_put_signed(json, "exit_code", result->outcome.exit_code);
    json_put_text(json, "reason",
                  result->failed_to_run ? "error" : exit_reason_names[result->outcome.reason]);
    json_put_bytes(json, "stdout", result->out.data, result->out.size);
    json_put_bytes(json, "stderr", result->err.data, result->err.size);
    json_put_bool(json, "truncated", result->truncated || result->produce.truncated);
    put_usage(json, &result->outcome);
    put_blocked(json, result->outcome.blocked);
    put_files(json, &result->produce);
    json_put_text(json, "limits_by", runner->without_cgroup ? "rlimits" : "cgroup");
}

void result_free(struct result *result)
{
    buffer_free(&result->out);
    buffer_free(&result->err);
}
