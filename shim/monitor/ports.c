/*
 * The proxy accepts a connection before it can know whether a server is there, so a port that is
 * always open passes every TCP probe. Ports therefore follow the workload's own listeners. Only
 * those that Docker publishes stand open, as its clients connect the moment a server says it is up.
 */
#include "monitor/ports.h"

#include "base/clock.h"
#include "base/fd.h"
#include "lib/cgroup/ids.h"
#include "lib/kernel/listeners.h"

enum {
    SHORTEST_LOOK_MS = 20,
    LONGEST_LOOK_MS = 250,
    REST_PER_LOOK = 50, /* a workload with very many listeners makes each look slow */
    MAX_DEAD_RECORDS = 64,
    PORTS_IN_LINE = 4,
};

struct open_port {
    uint16_t number;
    int listener;
    bool seen; /* in the latest look */
};

static struct {
    const struct watch *proxy;
    int outer_network, diagnostics;
    struct watch clock;
    struct open_port followed[INBOUND_MAX_PORTS];
    size_t followed_count;
    uint64_t changed_ms;
    bool told_of_trouble;
} ports;

static int record_dead(struct run *run, const struct dead_port *dead, const char *why)
{
    struct audit_record record;
    journal_begin(run, &record, EVENT_DEAD_PORT);
    json_put_number(&record.json, "port", dead->port);
    json_put_text(&record.json, "protocol", dead->protocol);
    json_put_text(&record.json, "refusal", why);
    if (dead->unlisted)
        json_put_bool(&record.json, "unlisted", true);
    return journal_commit(run, &record);
}

static int report_dead(struct run *run, bool unlisted, const char *why, const char *remedy)
{
    strings names = {0};
    size_t count = 0;
    EACH(dead, run->plan->inbound.dead) {
        if (dead->unlisted != unlisted || count++ >= MAX_DEAD_RECORDS)
            continue;
        if (names.count < PORTS_IN_LINE)
            strings_add(&names, arena_format("%u/%s", dead->port, dead->protocol));
        if (record_dead(run, dead, why) < 0)
            return -1;
    }
    const char *rest =
        count > names.count ? arena_format(" and %zu more", count - names.count) : "";
    if (count)
        streams_say(run, arena_format("nothing will answer on the published port%s %s%s: %s%s",
                                      count > 1 ? "s" : "", strings_join(names, ", "), rest, why,
                                      remedy));
    return 0;
}

int ports_report_dead(struct run *run)
{
    if (report_dead(run, true, "not in the policy's network.inbound",
                    "; add \"published\" there, or use the workbench policy") < 0)
        return -1;
    return report_dead(run, false, "only TCP is carried into a sandbox", "");
}

/* Returns the listening socket, which the proxy now has too. */
static int open_port(uint16_t port)
{
    AUTO_CLOSE int fd = socket_in_network(ports.outer_network, AF_INET6, SOCK_STREAM, 0);
    if (fd < 0 && errno == EAFNOSUPPORT)
        fd = socket_in_network(ports.outer_network, AF_INET, SOCK_STREAM, 0);
    return fd < 0 || egress_open_port(ports.proxy->fd, fd, port) < 0 ? -1 : take_fd(&fd);
}

static bool is_to_follow(const struct inbound_plan *plan, const struct listener *listener)
{
    const struct in6_addr *address = &listener->address;
    uint32_t ipv4 = IN6_IS_ADDR_V4MAPPED(address) ? ntohl(address->s6_addr32[3]) : INADDR_NONE;
    /* In /etc/hosts, 127.0.1.1 stands for the address that the engine gave the container. */
    bool for_others = IN6_IS_ADDR_UNSPECIFIED(address) || ipv4 == INADDR_ANY || ipv4 == 0x7f000101;
    bool for_itself = IN6_IS_ADDR_LOOPBACK(address) || ipv4 == INADDR_LOOPBACK;
    EACH(port, plan->standing)
        if (*port == listener->port)
            return false;
    return (for_others && plan->followed.published) ||
           ((for_others || for_itself) && port_set_lists(&plan->followed, listener->port));
}

static bool is_among(cgroup_id_list ids, const struct listener *listener)
{
    EACH(id, ids)
        if (*id == listener->cgroup_id)
            return true;
    return !ids.count || !listener->cgroup_id;
}

/* Each look tries again, so only the first failure of a run is told. */
static void tell_of_trouble(struct run *run, uint16_t port)
{
    if (ports.told_of_trouble)
        return;
    ports.told_of_trouble = true;
    const char *why = arena_text(error_text());
    streams_say(run, arena_format("the inbound port %u stays closed: %s", port, why));
    record_dead(run, &(struct dead_port){port, "tcp", false}, why);
}

static void follow(struct run *run, uint16_t port)
{
    for (size_t i = 0; i < ports.followed_count; i++)
        if (ports.followed[i].number == port) {
            ports.followed[i].seen = true;
            return;
        }
    errno = 0;
    int listener = ports.followed_count < INBOUND_MAX_PORTS
                       ? open_port(port)
                       : fail("%d ports are open already", INBOUND_MAX_PORTS);
    if (listener >= 0) {
        ports.followed[ports.followed_count++] = (struct open_port){port, listener, true};
        ports.changed_ms = clock_monotonic_ms();
    } else if (errno != EAGAIN && !(errno == EADDRINUSE && run->plan->caller.pod_id)) {
        tell_of_trouble(run, port); /* unless the proxy is busy, or the Pod serves it already */
    }
}

static void close_unseen(void)
{
    for (size_t i = ports.followed_count; i-- > 0;) {
        struct open_port *port = &ports.followed[i];
        if (port->seen) {
            port->seen = false;
            continue;
        }
        shutdown(port->listener, SHUT_RDWR);
        close_fd(&port->listener);
        *port = ports.followed[--ports.followed_count];
        ports.changed_ms = clock_monotonic_ms();
    }
}

static int look(struct run *run)
{
    listener_list listeners = {0};
    if (listeners_find(ports.diagnostics, &listeners) < 0)
        return -1;
    /* A Pod's containers share a loopback. Each carries its own servers' traffic, as it may end. */
    cgroup_id_list own = {0};
    if (run->plan->caller.pod_id && listeners.count)
        own = cgroup_ids(&run->cgroups);
    EACH(listener, listeners)
        if (is_to_follow(&run->plan->inbound, listener) && is_among(own, listener))
            follow(run, listener->port);
    return 0;
}

static void on_clock(void *owner, short events)
{
    struct run *run = owner;
    (void)events;
    bool serving = run->phase <= PHASE_RUNNING && ports.proxy->fd >= 0;
    uint64_t began_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    struct arena_mark mark = arena_mark();
    if (serving && look(run) < 0)
        run_stop_on_failure(run);
    arena_release(mark);
    close_unseen();

    /* Servers come up soon after the start, or after one another. */
    uint64_t now = clock_monotonic_ms();
    uint64_t wait = SHORTEST_LOOK_MS + (now - ports.changed_ms) / 16;
    wait = wait < LONGEST_LOOK_MS ? wait : LONGEST_LOOK_MS;
    uint64_t rest = (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) * REST_PER_LOOK / 1000000;
    if (serving)
        ports.clock.due_ms = now + (wait > rest ? wait : rest);
}

int ports_start(struct run *run, const struct egress_setup *setup)
{
    const struct inbound_plan *plan = &run->plan->inbound;
    if (!(ports.proxy = proxies_start(run, setup)))
        return -1;
    if ((ports.outer_network = fcntl(setup->outer_network, F_DUPFD_CLOEXEC, 3)) < 0)
        return fail_errno("keep the engine's network");
    EACH(port, plan->standing) {
        AUTO_CLOSE int listener = open_port(*port);
        if (listener < 0)
            tell_of_trouble(run, *port);
    }
    if (!plan->followed.ranges.count && !plan->followed.published)
        return 0;
    if ((ports.diagnostics = listeners_open(setup->sealed_network)) < 0)
        return -1;
    run_watch(run, &ports.clock, -1, on_clock);
    ports.clock.due_ms = ports.changed_ms = clock_monotonic_ms();
    return 0;
}

bool ports_are_followed(void)
{
    return ports.clock.ready;
}
