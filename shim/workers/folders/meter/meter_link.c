/* The monitor's side: starting the meter, and hearing from it. */
#include <unistd.h>

#include "base/channel.h"
#include "base/fd.h"
#include "workers/folders/meter/meter.h"

/* The monitor's end does not block, so a meter that is stuck cannot hold it up. */
static int open_channel(int *near_end, int *far_end)
{
    int ends[2];
    if (channel_pair(ends) < 0)
        return -1;
    *near_end = ends[0];
    *far_end = ends[1];
    return fcntl(*near_end, F_SETFL, O_NONBLOCK) < 0 ? fail_errno("start the meter") : 0;
}

int meter_start(const struct meter_setup *setup, struct meter_channels *out)
{
    AUTO_CLOSE int disk = -1, usage = -1, far_disk = -1, far_usage = -1;
    struct disk_meter *disk_meter = NULL;
    if ((setup->usage && open_channel(&usage, &far_usage) < 0) ||
        (setup->disk && open_channel(&disk, &far_disk) < 0))
        return -1;
    if (setup->disk) {
        setup->disk->cpu_ns = members_cpu_ns;
        setup->disk->processes = setup->delegated ? NULL : members_list;
        setup->disk->effort = members_effort;
        /* Its marks are set here, so that the workload need not wait for the meter to start. */
        if (!(disk_meter = disk_meter_prepare(setup->disk)))
            return -1;
    }
    pid_t pid = fork(); /* not process_fork: the C library must know, for the meter's thread */
    if (pid == 0)
        meter_main(setup, disk_meter, (struct meter_channels){far_disk, far_usage});
    if (disk_meter)
        disk_meter_close(disk_meter);
    if (pid < 0)
        return fail_errno("start the meter");
    *out = (struct meter_channels){take_fd(&disk), take_fd(&usage)};
    return 0;
}

int meter_receive(int channel, struct meter_reading *out)
{
    struct message message;
    if (channel_expect(channel, METER_READING, &message) < 0)
        return error_is(FAILURE_PEER_GONE) ? fail("the meter ended unexpectedly") : -1;
    message_close_fds(&message);
    return message_body(&message, out, sizeof *out);
}
