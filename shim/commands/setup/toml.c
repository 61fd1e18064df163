#include "commands/setup/toml.h"

#include <string.h>

#include "commands/setup/toml_syntax.h"

strings toml_child(strings path, const char *name)
{
    strings child = {0};
    strings_extend(&child, path);
    strings_add(&child, name);
    return child;
}

bool toml_within(strings path, strings table)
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
        if (statement->path.count == path.count && toml_within(statement->path, path))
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
        if (path.count > table.count && toml_within(path, table) &&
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

int toml_check_editable(const struct toml *toml, strings table)
{
    for (size_t i = 0; i < toml->statements.count; i++) {
        const struct toml_statement *statement = &toml->statements.items[i];
        strings closed = {statement->path.items, statement->table_depth + !!statement->value};
        if ((statement->value || statement->repeated) && toml_within(table, closed))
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
    if (toml_check_editable(toml, table) < 0)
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
    if (toml_check_editable(toml, (strings){path.items, path.count - 1}) < 0)
        return -1;
    for (size_t i = toml->statements.count; i-- > 0;)
        if (toml_within(toml->statements.items[i].path, path) &&
            remove_statement(toml, &toml->statements.items[i]) < 0)
            return -1;
    return 0;
}
