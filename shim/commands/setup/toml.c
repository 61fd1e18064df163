#include "commands/setup/toml.h"

#include <string.h>

#define TOML_BARE_KEY "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
#define TOML_MARK " # added by agentsbx setup"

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

strings toml_child(strings path, const char *name)
{
    strings child = {0};
    strings_extend(&child, path);
    strings_add(&child, name);
    return child;
}

static bool is_within(strings path, strings table)
{
    for (size_t i = 0; i < table.count; i++)
        if (i == path.count || !text_equal(path.items[i], table.items[i]))
            return false;
    return true;
}

const struct toml_statement *toml_find(const struct toml *toml, strings path)
{
    for (size_t i = 0; i < toml->statements.count; i++) {
        const struct toml_statement *statement = &toml->statements.items[i];
        if (statement->path.count == path.count && is_within(statement->path, path))
            return statement;
    }
    return NULL;
}

const char *toml_value(const struct toml *toml, strings path)
{
    const struct toml_statement *statement = toml_find(toml, path);
    return statement ? statement->value : NULL;
}

strings toml_members(const struct toml *toml, strings table)
{
    strings names = {0};
    for (size_t i = 0; i < toml->statements.count; i++) {
        strings path = toml->statements.items[i].path;
        if (path.count > table.count && is_within(path, table) &&
            !strings_contain(names, path.items[table.count]))
            strings_add(&names, path.items[table.count]);
    }
    return names;
}

static const char *format_path(strings path)
{
    strings parts = {0};
    EACH(name, path)
        strings_add(&parts,
                    (*name)[strspn(*name, TOML_BARE_KEY)] ? arena_format("\"%s\"", *name) : *name);
    return strings_join(parts, ".");
}

/* Fails if an inline table or a dotted key has a part in defining the table. */
static int check_editable(const struct toml *toml, strings table)
{
    for (size_t i = 0; i < toml->statements.count; i++) {
        const struct toml_statement *statement = &toml->statements.items[i];
        strings closed = {statement->path.items, statement->table_depth + !!statement->value};
        if ((statement->value || statement->repeated) && is_within(table, closed))
            return fail("%s is not written as a plain [table], so agentsbx cannot edit it safely",
                        format_path(closed));
    }
    return 0;
}

static int replace_span(struct toml *toml, size_t start, size_t end, const char *text)
{
    return toml_parse(arena_format("%.*s%s%s", (int)start, toml->text, text, toml->text + end),
                      toml);
}

static size_t next_line(const char *text, size_t at)
{
    at += strcspn(text + at, "\n");
    return at + (text[at] == '\n');
}

int toml_set(struct toml *toml, strings path, const char *value)
{
    const strings table = {path.items, path.count - 1};
    const struct toml_statement *old = toml_find(toml, path);
    if (check_editable(toml, table) < 0)
        return -1;
    if (old && old->value)
        return replace_span(toml, old->end - strlen(old->value), old->end, value);
    if (old || toml_members(toml, path).count)
        return fail("%s is a table, where a value belongs", format_path(path));

    const char *newline = strstr(toml->text, "\r\n") ? "\r\n" : "\n";
    const char *lines = arena_format(
        "%s = %s%s", format_path((strings){path.items + table.count, 1}), value, newline);
    size_t at = strlen(toml->text);
    const struct toml_statement *last = toml_find(toml, table);
    if (last) {
        const struct toml_statement *end = toml->statements.items + toml->statements.count;
        while (last + 1 < end && last[1].value)
            last++;
        at = next_line(toml->text, last->end);
    } else if (table.count) {
        lines = arena_format("%s[%s]" TOML_MARK "%s%s", at ? newline : "", format_path(table),
                             newline, lines);
    }
    if (at && toml->text[at - 1] != '\n')
        lines = arena_format("%s%s", newline, lines);
    return replace_span(toml, at, at, lines);
}

static int remove_statement(struct toml *toml, const struct toml_statement *statement)
{
    const char *text = toml->text;
    size_t start = statement->start;
    size_t end = statement->end + (statement->marked ? strlen(TOML_MARK) : 0);
    end += strspn(text + end, " \t");
    if (text[end] == '#')
        return replace_span(toml, start, end, "");
    while (start && strchr(" \t", text[start - 1]))
        start--;
    /* The blank line that came with the header goes with it. */
    const char *before = arena_copy(text, start);
    if (statement->marked && text_ends_with(before, "\n\n"))
        start -= 1;
    else if (statement->marked && text_ends_with(before, "\n\r\n"))
        start -= 2;
    return replace_span(toml, start, next_line(text, end), "");
}

int toml_remove(struct toml *toml, strings path)
{
    if (check_editable(toml, (strings){path.items, path.count - 1}) < 0)
        return -1;
    for (size_t i = toml->statements.count; i-- > 0;)
        if (is_within(toml->statements.items[i].path, path) &&
            remove_statement(toml, &toml->statements.items[i]) < 0)
            return -1;
    return 0;
}
