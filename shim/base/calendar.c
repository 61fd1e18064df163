#include "base/calendar.h"

#include <stdbool.h>
#include <time.h>

uint64_t calendar_now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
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

static char *put_digits(char *at, uint64_t number, int width, char after)
{
    for (int i = width; i-- > 0; number /= 10)
        at[i] = (char)('0' + number % 10);
    at[width] = after;
    return at + width + 1;
}

struct timestamp calendar_timestamp(uint64_t microseconds)
{
    uint64_t seconds = microseconds / 1000000;
    uint64_t days = microseconds / 1000 / DAY_MS;
    unsigned year = 1970;
    unsigned month = 0;
    for (; days >= 365U + is_leap(year); year++)
        days -= 365U + is_leap(year);
    for (; days >= days_in_month(year, month); month++)
        days -= days_in_month(year, month);

    struct timestamp stamp = {{0}};
    char *at = put_digits(stamp.text, year, 4, '-');
    at = put_digits(at, month + 1, 2, '-');
    at = put_digits(at, days + 1, 2, 'T');
    at = put_digits(at, seconds / 3600 % 24, 2, ':');
    at = put_digits(at, seconds / 60 % 60, 2, ':');
    at = put_digits(at, seconds % 60, 2, '.');
    put_digits(at, microseconds, 6, 'Z');
    return stamp;
}

struct timestamp calendar_now(void)
{
    return calendar_timestamp(calendar_now_us());
}
