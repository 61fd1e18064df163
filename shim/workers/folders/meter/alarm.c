#include "workers/folders/meter/alarm.h"

#include <sys/fanotify.h>
#include <unistd.h>

#include "base/fd.h"
#include "lib/kernel/fanotify.h"

static bool watch_filesystem(int alarm, const char *path)
{
    const uint64_t changes = FAN_CREATE | FAN_MOVED_TO | FAN_MODIFY | FAN_ATTRIB | FAN_ONDIR;
    return fanotify_mark(alarm, FAN_MARK_ADD | FAN_MARK_FILESYSTEM, changes, AT_FDCWD, path) == 0;
}

bool alarm_set(int *alarm, const struct census *census)
{
    if (*alarm < 0)
        *alarm = fanotify_open(FAN_REPORT_FID, O_RDONLY);
    bool set = *alarm >= 0;
    struct arena_mark mark = arena_mark();
    EACH(place, census->places)
        set = set && watch_filesystem(*alarm, place->on_layer
                                                  ? census->setup.upper
                                                  : arena_format("/proc/self/fd/%d", place->fd));
    arena_release(mark);
    return set;
}

/* The group stays open, since closing it takes milliseconds. */
void alarm_clear(int alarm)
{
    char events[4096];
    if (fanotify_mark(alarm, FAN_MARK_FLUSH | FAN_MARK_FILESYSTEM, 0, AT_FDCWD, NULL) == 0)
        while (read(alarm, events, sizeof events) > 0)
            continue;
}
