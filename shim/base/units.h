/* Sizes and durations as people type them. */
#pragma once

#include <stdint.h>

#define UNLIMITED UINT64_MAX

/* "512", "512m", "512M", "512Mi", "512 MiB", "1.5G". Every unit is a power of 1024. */
int parse_size(const char *text, uint64_t *bytes);
/* "30" (seconds), "250ms", "30s", "1.5m", "2h", "7d". */
int parse_duration(const char *text, uint64_t *milliseconds);
/* "2" or "0.5", as thousandths. At most a million. */
int parse_thousandths(const char *text, uint64_t *thousandths);
int parse_count(const char *text, uint64_t *count);

/* The shortest exact form that the parser above reads back. */
const char *format_size(uint64_t bytes);
const char *format_duration(uint64_t milliseconds);
const char *format_thousandths(uint64_t thousandths);
const char *format_count(uint64_t count);
