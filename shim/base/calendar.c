#include "base/calendar.h"

#include <stdbool.h>
#include <stdio.h>

#include "base/clock.h"

uint64_t calendar_now_us(void)
{
    return clock_read_ns(CLOCK_REALTIME) / 1000;
}

static bool is_leap(unsigned year)
{
    return year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
}

static unsigned days_in_month(unsigned year, unsigned month)
{
    static const unsigned char days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    return days[month] + (month == 1 && is_leap(year));
}

struct timestamp calendar_timestamp(uint64_t microseconds)
{
    unsigned seconds = microseconds / 1000 % DAY_MS / 1000;
    uint64_t days = microseconds / 1000 / DAY_MS;
    unsigned year = 1970;
    unsigned month = 0;
    for (; days >= 365U + is_leap(year); year++)
        days -= 365U + is_leap(year);
    for (; days >= days_in_month(year, month); month++)
        days -= days_in_month(year, month);

    struct timestamp stamp = {{0}};
    snprintf(stamp.text, sizeof stamp.text, "%04u-%02u-%02uT%02u:%02u:%02u.%06uZ", year, month + 1,
             (unsigned)days + 1, seconds / 3600, seconds / 60 % 60, seconds % 60,
             (unsigned)(microseconds % 1000000));
    return stamp;
}

struct timestamp calendar_now(void)
{
    return calendar_timestamp(calendar_now_us());
}
