#include "workers/folders/meter/alarm.h"

#include <sys/fanotify.h>
#include <unistd.h>

#include "base/fd.h"
#include "lib/kernel/fanotify.h"

bool alarm_set(int *alarm, const struct census *census)
{
    const uint64_t changes = FAN_CREATE | FAN_MOVED_TO | FAN_MODIFY | FAN_ATTRIB | FAN_ONDIR;
    if (*alarm < 0)
        *alarm = fanotify_open(FAN_REPORT_FID, O_RDONLY);
    bool set = *alarm >= 0;
    EACH(place, census->places)
        set = set &&
              fanotify_mark(*alarm, FAN_MARK_ADD | FAN_MARK_FILESYSTEM, changes, census->own_fds,
                            number_of(place->on_layer ? census->upper : place->fd).text) == 0;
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
