#include "commands/report/moment.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#include "base/calendar.h"
#include "base/text.h"
#include "base/units.h"

static const char *read_fraction(const char *text, uint64_t *microseconds)
{
    if (*text != '.')
        return text;
    for (unsigned scale = 100000; isdigit((unsigned char)*++text); scale /= 10)
        *microseconds += (uint64_t)(*text - '0') * scale;
    return text;
}

int parse_timestamp(const char *text, uint64_t *microseconds)
{
    struct tm parts = {0};
    uint64_t fraction = 0;
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    if (rest && (*rest == 'T' || *rest == ' '))
        rest = strptime(rest + 1, "%H:%M", &parts);
    if (rest && *rest == ':' && (rest = strptime(rest + 1, "%S", &parts)))
        rest = read_fraction(rest, &fraction);
    if (rest && *rest)
        rest = strptime(rest, "%z", &parts);
    if (!rest || *rest)
        return -1;
    int day = parts.tm_mday;
    long offset = parts.tm_gmtoff;
    time_t seconds = timegm(&parts) - offset;
    if (seconds < 0 || parts.tm_mday != day) /* timegm turns 31 February into March */
        return -1;
    *microseconds = (uint64_t)seconds * 1000000 + fraction;
    return 0;
}

int parse_moment(const char *text, struct timestamp *out)
{
    uint64_t moment;
    uint64_t ago_ms;
    /* A bare number could be seconds ago or seconds since 1970. */
    if (*text && isalpha((unsigned char)text[strlen(text) - 1]) &&
        parse_duration(text, &ago_ms) == 0) {
        uint64_t now = calendar_now_us();
        moment = ago_ms < now / 1000 ? now - ago_ms * 1000 : 0;
    } else if (parse_timestamp(text, &moment) < 0) {
        return fail("\"%s\" is not a time such as 90m, 7d, 2027-01-02 or 2027-01-02T15:04:05Z",
                    text);
    }
    *out = calendar_timestamp(moment);
    return 0;
}
