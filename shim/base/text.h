/* Strings, and lists of them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"

typedef LIST(const char *) strings;

bool text_equal(const char *a, const char *b); /* NULL equals only NULL */
bool text_ends_with(const char *text, const char *suffix);
/* What follows `prefix`, or NULL if the text does not start with it. */
const char *text_after(const char *text, const char *prefix);
/* Whether a NULL-terminated table holds the text. */
bool text_among(const char *text, const char *const *table);
#define TEXT_IS_ONE_OF(text, ...) text_among(text, (const char *const[]){__VA_ARGS__, NULL})
/* Whether a pattern of such a table matches it. The flags are fnmatch's. */
bool text_matches_any(const char *text, const char *const *patterns, int flags);
/* Decimal digits and nothing else. */
bool text_to_number(const char *text, uint64_t *out);
/* The bytes, in the arena and with a NUL after them. NULL if it is not base64 with padding. */
const char *base64_decode(const char *text, size_t size, size_t *decoded);
/* The size of the character at `text`, or 0 if it is not valid UTF-8. `size` is at least 1. */
size_t utf8_decode(const char *text, size_t size, uint32_t *code);

void strings_add(strings *list, const char *text);
void strings_extend(strings *list, strings more);
bool strings_contain(strings list, const char *text);
void strings_sort(strings list);
strings strings_from(const char *const *table);
#define STRINGS(...) strings_from((const char *const[]){__VA_ARGS__, NULL})
strings strings_split(const char *text, const char *separators); /* without empty pieces */
const char *strings_join(strings list, const char *separator);

/* The NAME of NAME=value. */
const char *env_name(const char *entry);
/* The value of the last NAME=value entry, or NULL. */
const char *env_get(strings env, const char *name);
