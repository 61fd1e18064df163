#include "base/units.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"

struct unit {
    const char *name;
    uint64_t scale;
};

/* Largest first; the first name of each scale is the one printed. */
static const struct unit sizes[] = {
    {"T", 1ULL << 40},   {"Ti", 1ULL << 40}, {"TB", 1ULL << 40},
    {"TiB", 1ULL << 40}, {"G", 1 << 30},     {"Gi", 1 << 30},
    {"GB", 1 << 30},     {"GiB", 1 << 30},   {"M", 1 << 20},
    {"Mi", 1 << 20},     {"MB", 1 << 20},    {"MiB", 1 << 20},
    {"K", 1 << 10},      {"Ki", 1 << 10},    {"KB", 1 << 10},
    {"KiB", 1 << 10},    {"B", 1},           {"", 1},
    {NULL, 0},
};
static const struct unit durations[] = {
    {"h", 3600000}, {"m", 60000}, {"s", 1000}, {"ms", 1}, {"", 1000}, {"d", 86400000}, {NULL, 0},
};
static const struct unit thousands[] = {{"", 1000}, {NULL, 0}};

static int parse_scaled(const char *text, const struct unit *units, const char *example,
                        uint64_t *out)
{
    static const char digits[] = "0123456789";
    size_t whole = strspn(text, digits);
    size_t size = whole + (text[whole] == '.' ? 1 + strspn(text + whole + 1, digits) : 0);
    const char *name = text + size + (text[size] == ' ');
    for (; whole && units->name; units++) {
        if (strcasecmp(name, units->name) != 0)
            continue;
        long double exact = strtold(text, NULL) * (long double)units->scale;
        if (exact >= 0x1p62L)
            return fail("\"%s\" is too large", text);
        *out = (uint64_t)(exact + 0.5L);
        return exact > 0 && *out == 0 ? fail("\"%s\" is too small", text) : 0;
    }
    return fail("\"%s\" is not %s", text, example);
}

int parse_size(const char *text, uint64_t *bytes)
{
    return parse_scaled(text, sizes, "a size such as 512M or 2G", bytes);
}

int parse_duration(const char *text, uint64_t *milliseconds)
{
    return parse_scaled(text, durations, "a duration such as 500ms, 30s, 15m or 2h", milliseconds);
}

int parse_thousandths(const char *text, uint64_t *thousandths)
{
    enum {
        MOST = 1000000 * 1000
    };
    if (parse_scaled(text, thousands, "a number such as 2 or 0.5", thousandths) < 0)
        return -1;
    return *thousandths > MOST ? fail("\"%s\" is too large", text) : 0;
}

int parse_count(const char *text, uint64_t *count)
{
    if (!text_to_number(text, count) || *count >= 1ULL << 62)
        return fail("\"%s\" is not a whole number", text);
    return 0;
}

static const char *format_scaled(uint64_t value, const struct unit *units)
{
    if (value == UNLIMITED)
        return "unlimited";
    while (value % units->scale || (value == 0 && units->scale > 1000))
        units++;
    return arena_format("%" PRIu64 "%s", value / units->scale, units->name);
}

const char *format_size(uint64_t bytes)
{
    return format_scaled(bytes, sizes);
}

const char *format_duration(uint64_t milliseconds)
{
    return format_scaled(milliseconds, durations);
}

const char *format_thousandths(uint64_t thousandths)
{
    return thousandths == UNLIMITED ? "unlimited"
                                    : arena_format("%.12g", (double)thousandths / 1000);
}

const char *format_count(uint64_t count)
{
    return count == UNLIMITED ? "unlimited" : arena_format("%" PRIu64, count);
}
