#include <string.h>

#include "commands/setup/toml.h"
#include "commands/setup/toml_syntax.h"

enum {
    MAX_KEY_DEPTH = 32
};

static const char *skip_blanks(const char *at)
{
    return at + strspn(at, " \t");
}

/* What follows the string that opens at `at`, or NULL. */
static const char *skip_string(const char *at)
{
    const char quote[] = {*at, *at, *at, '\0'};
    bool multiline = text_after(at, quote);
    for (at += multiline ? 3 : 1; *at && (multiline || *at != '\n'); at++) {
        if (*at == '\\' && *quote == '"' && at[1])
            at++;
        else if (multiline && text_after(at, quote))
            return at + strspn(at, quote);
        else if (!multiline && *at == *quote)
            return at + 1;
    }
    return NULL;
}

static const char *string_text(const char *start, const char *end)
{
    size_t quotes = end - start >= 6 && start[1] == *start ? 3 : 1;
    return arena_copy(start + quotes, (size_t)(end - start) - 2 * quotes);
}

/* A key with an escape could be another spelling of one of ours, so it is not accepted. */
static const char *read_key(const char *at, strings *path)
{
    for (; path->count < MAX_KEY_DEPTH; at++) {
        at = skip_blanks(at);
        bool quoted = *at == '"' || *at == '\'';
        const char *end = quoted ? skip_string(at) : at + strspn(at, TOML_BARE_KEY);
        if (!end || end == at || (*at == '"' && memchr(at, '\\', (size_t)(end - at))))
            return NULL;
        strings_add(path, quoted ? string_text(at, end) : arena_copy(at, (size_t)(end - at)));
        at = skip_blanks(end);
        if (*at != '.')
            return at;
    }
    return NULL;
}

/* Where the value ends, or NULL. Adds each string in it to `found`. */
static const char *read_value(const char *at, strings *found)
{
    const char *end = NULL;
    int depth = 0;
    while (*at && depth >= 0 && (depth || !strchr("#\r\n", *at))) {
        if (*at == '"' || *at == '\'') {
            if (!(end = skip_string(at)))
                return NULL;
            strings_add(found, string_text(at, end));
            at = end;
        } else if (*at == '#') {
            at = strchrnul(at, '\n');
        } else if (strchr(" \t\r\n", *at)) {
            at++;
        } else if (*at == '=' && !depth) {
            return NULL;
        } else {
            depth += !!strchr("[{", *at) - !!strchr("]}", *at);
            end = ++at;
        }
    }
    return depth ? NULL : end;
}

static const char *read_header(const char *at, struct toml_statement *header)
{
    header->repeated = at[1] == '[';
    at = read_key(at + 1 + header->repeated, &header->path);
    at = at ? text_after(at, header->repeated ? "]]" : "]") : NULL;
    header->table_depth = header->path.count;
    header->marked = at && text_after(at, TOML_MARK);
    return at;
}

static const char *read_setting(const char *at, strings table, struct toml_statement *setting)
{
    strings unused = {0};
    strings_extend(&setting->path, table);
    setting->table_depth = table.count;
    at = read_key(at, &setting->path);
    if (!at || *at != '=')
        return NULL;
    at = skip_blanks(at + 1);
    const char *end = read_value(at, &unused);
    if (end)
        setting->value = arena_copy(at, (size_t)(end - at));
    return end;
}

static int fail_at(const char *text, const char *at)
{
    unsigned line = 1;
    for (; text < at; text++)
        line += *text == '\n';
    return fail("line %u is not TOML that agentsbx can edit safely", line);
}

int toml_parse(const char *text, struct toml *out)
{
    *out = (struct toml){.text = text};
    strings table = {0};
    const char *at = text_after(text, "\xef\xbb\xbf") ? text + 3 : text;
    while (*(at += strspn(at, " \t\r\n"))) {
        if (*at != '#') {
            struct toml_statement *statement = LIST_ADD(&out->statements);
            const char *end =
                *at == '[' ? read_header(at, statement) : read_setting(at, table, statement);
            if (!end || !strchr("#\r\n", *skip_blanks(end)))
                return fail_at(text, at);
            statement->start = (size_t)(at - text);
            statement->end = (size_t)(end - text);
            if (!statement->value)
                table = statement->path;
            at = end;
        }
        at = strchrnul(at, '\n');
    }
    return 0;
}

strings toml_strings(const struct toml *toml, strings path)
{
    strings found = {0};
    const char *value = toml_value(toml, path);
    if (value)
        read_value(value, &found);
    return found;
}
