/*
 * Small edits to a TOML file. A TOML library would write the file afresh and lose its comments, so
 * this only finds where each statement lies, and leaves every other byte alone. A drop-in file
 * would not do: in containerd 1.x an import replaces all the settings of each plugin that it names.
 */
#pragma once

#include "base/buffer.h"
#include "base/text.h"

struct toml_statement {
    strings path;       /* the table's name, then the key's */
    size_t table_depth; /* how much of that is the table's */
    const char *value;  /* as written; NULL for a header */
    bool repeated;      /* a [[header]] */
    bool marked;        /* a header that toml_set wrote */
    size_t start, end;  /* without indentation or comment */
};

struct toml {
    const char *text;
    LIST(struct toml_statement) statements;
};

int toml_parse(const char *text, struct toml *out);

/* A copy of `path` with `name` appended. */
strings toml_child(strings path, const char *name);
/* The header or key of exactly this name, or NULL. */
const struct toml_statement *toml_find(const struct toml *toml, strings path);
const char *toml_value(const struct toml *toml, strings path); /* as written, or NULL */
/* The strings in a key's value: one, or an array's. */
strings toml_strings(const struct toml *toml, strings path);
/* The names of the keys and tables directly in a table. */
strings toml_members(const struct toml *toml, strings table);

/* `value` is TOML. */
int toml_set(struct toml *toml, strings path, const char *value);
/* Removes a key, or a table with all in it. Comments stay. */
int toml_remove(struct toml *toml, strings path);
