#include "lib/audit/forward.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>
#include <syslog.h>
#include <unistd.h>

#include "base/fd.h"

/* syslog(3) would wait for ever on a daemon that has stopped reading. */
void forward_lines(const char *socket_path, const struct buffer *lines)
{
    static const struct timeval patience = {.tv_usec = 50000};
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", socket_path);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0)
        return;
    AUTO_BUFFER struct buffer message = {0};
    for (size_t at = 0; at < lines->size;) {
        size_t size = strcspn(lines->data + at, "\n");
        buffer_resize(&message, 0);
        buffer_format(&message, "<%d>agentsbx: ", LOG_AUTHPRIV | LOG_INFO);
        buffer_add(&message, lines->data + at, size);
        (void)TEMP_FAILURE_RETRY(sendto(fd, message.data, message.size, MSG_NOSIGNAL,
                                        (const struct sockaddr *)&address, sizeof address));
        at += size + 1;
    }
}
