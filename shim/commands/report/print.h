/* Logged values on stdout. The texts returned are in the arena, and not yet escaped. */
#pragma once

#include "base/json.h"

/* Valid JSON, with whatever could steer a terminal written as \uXXXX. The values stay the same. */
void print_json(const char *text, size_t size);
/* Ends the writer, prints what it wrote, and frees that. */
void print_json_from(struct json_writer *writer);
/* Flushes stdout, and fails if any of it was lost. */
int print_finish(void);

const char *about_duration(uint64_t milliseconds); /* "1.5s" */
const char *about_size(uint64_t bytes);            /* "12.3M" */
/* The start of an engine's long id; any other id whole. */
const char *short_id(const char *id);
/* The text, or its first `size` bytes and "...". */
const char *cut_to(const char *text, size_t size);
