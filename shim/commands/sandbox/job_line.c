#include "commands/sandbox/job_line.h"

#include <limits.h>
#include <string.h>

#include "base/json_read.h"
#include "base/units.h"

enum {
    MAX_PATH_BYTES = 1024,
    MAX_PATH_DEPTH = 32,
    MAX_PATTERNS = 64,
    MAX_ID_BYTES = 1024,
    MAX_STRINGS = 4096, /* in a command, and in an environment */
};

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

bool job_line_is_blank(const char *text, size_t size)
{
    size_t mark = strlen(BYTE_ORDER_MARK);
    size_t at = size >= mark && memcmp(text, BYTE_ORDER_MARK, mark) == 0 ? mark : 0;
    while (at < size && (text[at] == ' ' || text[at] == '\t' || text[at] == '\r'))
        at++;
    return at == size;
}

int job_check_kept_size(uint64_t size)
{
    return size > JOB_MAX_KEPT_BYTES ? fail("at most %s", format_size(JOB_MAX_KEPT_BYTES)) : 0;
}

static int expect_few(const struct json *value, enum json_type type, size_t most)
{
    if (json_expect(value, type) < 0)
        return -1;
    return value->size > most ? json_fail(value, "more than the limit of %zu entries", most) : 0;
}

static bool is_id(const struct json *value)
{
    return value && (value->type == JSON_STRING || value->type == JSON_NUMBER) &&
           value->size <= MAX_ID_BYTES;
}

static int read_id(const struct json *value, void *out)
{
    (void)out;
    return is_id(value) ? 0
                        : json_fail(value, "expected a number, or a string of at most %d bytes",
                                    MAX_ID_BYTES);
}

static int read_bytes(const struct json *value, void *out)
{
    *(struct bytes *)out = (struct bytes){value->text, value->size};
    return json_expect(value, JSON_STRING);
}

static int read_base64(const struct json *value, void *out)
{
    struct bytes *bytes = out;
    if (json_expect(value, JSON_STRING) < 0)
        return -1;
    bytes->data = base64_decode(value->text, value->size, &bytes->size);
    return bytes->data ? 0 : json_fail(value, "not base64 with padding");
}

static int check_path(const char *path)
{
    size_t depth = 0;
    if (strlen(path) > MAX_PATH_BYTES)
        return fail("a path may have at most %d bytes", MAX_PATH_BYTES);
    for (const char *at = path; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f' || *at == '\\')
            return fail("a path must hold no control character or backslash");
    for (char *rest = arena_text(path), *name; (name = strsep(&rest, "/"));) {
        if (TEXT_IS_ONE_OF(name, "", ".", ".."))
            return fail("a path must be relative to the workspace, with no \"..\", \".\" or "
                        "empty part");
        if (strlen(name) > NAME_MAX || ++depth > MAX_PATH_DEPTH)
            return fail("a path may have at most %d parts of %d bytes", MAX_PATH_DEPTH, NAME_MAX);
    }
    return 0;
}

static int read_file_entry(const struct json *value, struct job_file *file)
{
    static const struct json_field fields[] = {
        FIELD("text", read_bytes, struct job_file, content),
        FIELD("base64", read_base64, struct job_file, content),
        FIELD("executable", json_read_bool, struct job_file, executable),
        {0},
    };
    file->path = value->key;
    if (check_path(file->path) < 0)
        return json_fail_within(value);
    if (value->type != JSON_OBJECT)
        return read_bytes(value, &file->content);
    if (json_read_request(value, fields, file) < 0)
        return -1;
    if (!json_get(value, "text") == !json_get(value, "base64"))
        return json_fail(value, "needs either text or base64");
    return 0;
}

static int read_files(const struct json *value, void *out)
{
    if (expect_few(value, JSON_OBJECT, JOB_MAX_FILES) < 0)
        return -1;
    JSON_EACH(member, value)
        if (read_file_entry(member, LIST_ADD((job_files *)out)) < 0)
            return -1;
    return 0;
}

static int read_outputs(const struct json *value, void *out)
{
    if (expect_few(value, JSON_ARRAY, MAX_PATTERNS) < 0 || json_read_strings(value, out) < 0)
        return -1;
    JSON_EACH(pattern, value)
        if (check_path(pattern->text) < 0)
            return json_fail_within(pattern);
    return 0;
}

static int read_arguments(const struct json *value, void *out)
{
    return expect_few(value, JSON_ARRAY, MAX_STRINGS) < 0 ? -1 : json_read_strings(value, out);
}

static int read_env(const struct json *value, void *out)
{
    if (expect_few(value, JSON_OBJECT, MAX_STRINGS) < 0)
        return -1;
    JSON_EACH(member, value) {
        const char *text;
        if (!*member->key || strchr(member->key, '='))
            return json_fail(member, "not a variable's name");
        if (json_read_text(member, &text) < 0)
            return -1;
        strings_add(out, arena_format("%s=%s", member->key, text));
    }
    return 0;
}

/* It stays text, as it reaches the policy in an annotation like any caller's. */
static int read_limit(const struct json *value, void *out)
{
    const struct limit_type *type = &limit_types[limit_named(value->key)];
    uint64_t number;
    *(const char **)out = value->text;
    return text_equal(value->text, "unlimited") ? 0 : type->read(value, &number);
}

static int read_limits(const struct json *value, void *out)
{
    struct json_field fields[LIMIT_COUNT + 1] = {0};
    for (size_t limit = 0; limit < LIMIT_COUNT; limit++)
        fields[limit] = (struct json_field){limit_types[limit].name, read_limit,
                                            limit * sizeof(const char *), false};
    return json_read_request(value, fields, out);
}

static int read_kept_size(const struct json *value, void *out)
{
    if (json_read_size(value, out) < 0)
        return -1;
    return job_check_kept_size(*(uint64_t *)out) < 0 ? json_fail_within(value) : 0;
}

static const struct json_field line_fields[] = {
    WHOLE("id", read_id),
    FIELD("code", json_read_text, struct job_line, job.code),
    FIELD("language", json_read_text, struct job_line, job.language),
    FIELD("args", read_arguments, struct job_line, job.command),
    FIELD("command", read_arguments, struct job_line, job.command),
    FIELD("stdin", read_bytes, struct job_line, input),
    FIELD("env", read_env, struct job_line, job.env),
    FIELD("files", read_files, struct job_line, job.files),
    FIELD("outputs", read_outputs, struct job_line, job.outputs),
    FIELD("limits", read_limits, struct job_line, job.limits),
    FIELD("keep", read_kept_size, struct job_line, job.keep),
    FIELD("keep_files", read_kept_size, struct job_line, job.keep_files),
    FIELD("session", json_read_text, struct job_line, job.session),
    FIELD("signature", json_read_text, struct job_line, job.signature),
    {0},
};

static int check_whole(const struct json *document, struct job *job)
{
    if (job->files.count && job->workspaces.count)
        return fail("files cannot be given with --workspace; write them in that folder");
    if (!json_get(document, "command")) {
        if (!job->code)
            return fail("a job needs code or a command");
        return job->language ? 0 : fail("code needs a language, here or from --lang");
    }
    if (job->code || json_get(document, "language") || json_get(document, "args"))
        return fail("a command goes with none of code, language and args");
    job->language = NULL;
    return job->command.count ? 0 : fail("the command is empty");
}

int job_line_read(const char *text, size_t size, const struct job *defaults, struct job_line *out)
{
    struct json *document;
    *out = (struct job_line){.job = *defaults};
    out->job.from_batch = true;
    out->job.command = out->job.env = (strings){0};
    strings_extend(&out->job.env, defaults->env);
    if (size && memchr(text, '\0', size))
        return fail("holds a NUL byte; a batch is UTF-8 text");
    if (json_parse(text, size, JSON_ONE_LINE, &document) < 0 ||
        json_expect(document, JSON_OBJECT) < 0)
        return -1;
    if (is_id(json_get(document, "id")))
        out->id = json_get(document, "id");
    return json_read_request(document, line_fields, out) < 0 ? -1
                                                             : check_whole(document, &out->job);
}
