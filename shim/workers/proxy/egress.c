/* The monitor's side: starting the proxy, and hearing from it. */
#include "workers/proxy/egress.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/fd.h"
#include "workers/proxy/confine.h"
#include "workers/proxy/http.h"
#include "workers/proxy/lookup.h"
#include "workers/proxy/meter.h"
#include "workers/proxy/pace.h"
#include "workers/proxy/server.h"

/* Returns only on failure. */
static void run_proxy(const struct egress_setup *setup, int channel)
{
    allowlist rules = {0};
    AUTO_CLOSE int listener = -1;
    if (setup->role == ROLE_EGRESS &&
        (allowlist_parse(setup->settings->allow, &rules) < 0 || http_load() < 0))
        return;
    if (proxy_confine(setup, channel, &listener) < 0 || channel_say(channel, PROXY_READY) < 0)
        return;
    meter_begin(channel, setup);
    pace_begin(setup);
    lookup_begin(setup->resolver);
    server_run(listener, channel,
               setup->role == ROLE_EGRESS    ? client_service(rules)
               : setup->role == ROLE_INBOUND ? inbound_service(channel)
                                             : resolver_service());
}

int egress_start(const struct egress_setup *setup)
{
    int ends[2];
    if (channel_pair(ends) < 0)
        return -1;
    pid_t proxy = fork(); /* not process_fork: the C library must know, for the proxy's threads */
    if (proxy == 0) {
        run_proxy(setup, ends[1]);
        channel_send_failure(ends[1]);
        _exit(1);
    }
    AUTO_CLOSE int channel = ends[0];
    close_fd(&ends[1]);
    if (proxy < 0)
        return fail_errno("start the proxy");
    /* A proxy may be waiting for its reports to be read, so no send may wait for it. */
    int mode = setup->role == ROLE_RESOLVER ? 0 : O_NONBLOCK;
    if (channel_await(channel, PROXY_READY) == 0 && fcntl(channel, F_SETFL, mode) == 0)
        return take_fd(&channel);
    close_fd(&channel);
    waitpid(proxy, NULL, 0);
    return fail_within("start the proxy");
}

int egress_open_port(int channel, int socket, uint16_t port)
{
    if (server_listen_on_port(socket, port) < 0)
        return -1;
    return channel_send(channel, PROXY_LISTENER, NULL, 0, &socket, 1);
}

int egress_set_cpus(int channel, uint64_t millicpus)
{
    return channel_send(channel, PROXY_CPUS, &millicpus, sizeof millicpus, NULL, 0);
}

static bool is_printable(const char *text, size_t capacity)
{
    size_t size = 0;
    while (size < capacity && text[size] >= ' ' && text[size] <= '~')
        size++;
    return size < capacity && !text[size];
}

static bool is_sound(const struct egress_event *event)
{
    unsigned char unlisted, open;
    memcpy(&unlisted, &event->unlisted, 1);
    memcpy(&open, &event->open, 1);
    if (open > 1 || event->slot > EGRESS_SLOTS || (open && !event->slot))
        return false;
    if (unlisted > 1 || !is_printable(event->host, sizeof event->host) ||
        !is_printable(event->address, sizeof event->address) ||
        !is_printable(event->refusal, sizeof event->refusal))
        return false;
    /* `policy suggest` makes a rule of the host, so it must be no pattern. */
    struct destination canonical = {0};
    if (!event->host[0])
        return !unlisted;
    return destination_set_host(&canonical, event->host, strlen(event->host)) == 0 &&
           text_equal(canonical.host, event->host);
}

int egress_receive(int channel, struct egress_event *out)
{
    struct message message;
    struct egress_event event;
    if (channel_receive(channel, &message) < 0)
        return -1;
    message_close_fds(&message);
    if (message.type == PROXY_TRAFFIC)
        return 0;
    if (message.type != PROXY_EVENT || message_body(&message, &event, sizeof event) < 0 ||
        !is_sound(&event))
        return fail("the proxy sent a malformed report");
    *out = event;
    return 1;
}
