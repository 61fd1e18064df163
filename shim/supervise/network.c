/* What the workload tries on the network: attempts that found no route, and the proxy's
 * connections. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "kernel/namespaces.h"
#include "supervise/run.h"

enum {
    RULE_POLL_MS = 50,
    PROXY_FAREWELL_MS = 10000,
    PROXY_FAREWELL_EVENTS = 10000,
    /* So many connections get a record each. Past that they are merged by destination. */
    FREE_RECORDS = 2000,
    RECORDS_PER_SECOND = 5,
};

/* The last event of each slot of the proxy's. A supervisor has one proxy at most. */
static struct buffer slots;

static char *read_counters(int fd, char *text, size_t size)
{
    ssize_t length = fd < 0 ? -1 : pread(fd, text, size - 1, 0);
    text[length < 0 ? 0 : length] = '\0';
    return text;
}

/* A line of names, then a line of numbers. */
static uint64_t ipv4_unrouted(int fd)
{
    char text[1024] = "";
    const char *name = strstr(read_counters(fd, text, sizeof text), " OutNoRoutes");
    const char *number = strchr(text, '\n');
    for (const char *at = text; name && number && at <= name; at++)
        if (*at == ' ')
            number = strchr(number + 1, ' ');
    return name && number ? strtoull(number, NULL, 10) : 0;
}

static uint64_t ipv6_unrouted(int fd)
{
    static const char name[] = "Ip6OutNoRoutes";
    char text[1024];
    const char *line = strstr(read_counters(fd, text, sizeof text), name);
    return line ? strtoull(line + strlen(name), NULL, 10) : 0;
}

/* The namespace's own counters see every attempt, and cannot change how one turns out. */
static uint64_t unrouted(const struct run *run)
{
    const int *fds = run->sandbox->ready;
    return ipv4_unrouted(fds[READY_IPV4_COUNTERS]) + ipv6_unrouted(fds[READY_IPV6_COUNTERS]);
}

static void count_attempts(struct run *run)
{
    uint64_t total = unrouted(run);
    run->network_attempts = total > run->network_base ? total - run->network_base : 0;
    if (run->network_attempts)
        tripwire_behaviour(run, NULL);
}

static void on_clock(void *owner, short events)
{
    struct run *run = owner;
    (void)events;
    struct arena_mark mark = arena_mark();
    count_attempts(run);
    arena_release(mark);
    if (run->phase <= PHASE_RUNNING)
        run->network_clock.due_ms = clock_monotonic_ms() + RULE_POLL_MS;
}

static void record_connections(struct run *run, const struct egress_event *event, uint64_t count)
{
    struct audit_record record;
    journal_begin(run, &record, "egress");
    json_put_text(&record.json, "host", event->host);
    json_put_number(&record.json, "port", event->port);
    json_put_text(&record.json, "address", event->address[0] ? event->address : NULL);
    json_put_bool(&record.json, "allowed", !event->refusal[0]);
    json_put_text(&record.json, "refusal", event->refusal[0] ? event->refusal : NULL);
    if (event->unlisted)
        json_put_bool(&record.json, "unlisted", true);
    if (event->open) {
        json_put_bool(&record.json, "unfinished", true);
    } else {
        json_put_number(&record.json, "sent", event->sent);
        json_put_number(&record.json, "received", event->received);
    }
    json_put_number(&record.json, "count", count);
    journal_commit(run, &record);
}

static void merge_connection(struct run *run, const char *destination,
                             const struct egress_event *event)
{
    struct tally_entry *entry = tally_count(
        &run->connections, arena_format("%s %s", destination, event->refusal), sizeof *event);
    struct egress_event *sum = entry->detail;
    if (entry->news == 1)
        *sum = entry->name ? *event : (struct egress_event){.host = "(others)"};
    if (entry->news > 1 || !entry->name) {
        sum->sent += event->sent;
        sum->received += event->received;
    }
    journal_soon(run);
}

static void note_slot(const struct egress_event *event)
{
    while (slots.size < event->slot * sizeof *event)
        buffer_add(&slots, &(struct egress_event){0}, sizeof *event);
    if (event->slot)
        ((struct egress_event *)slots.data)[event->slot - 1] = *event;
}

/* A dead proxy means no network. What it left open is logged, with no counts of bytes. */
static void drop_proxy(struct run *run)
{
    if (run->proxy.fd < 0)
        return;
    close_fd(&run->proxy.fd);
    struct arena_mark mark = arena_mark();
    for (size_t i = 0; i < slots.size / sizeof(struct egress_event); i++) {
        struct egress_event *event = (struct egress_event *)slots.data + i;
        if (!event->open)
            continue;
        if (!event->address[0])
            snprintf(event->refusal, sizeof event->refusal, "the proxy ended first");
        record_connections(run, event, 1);
    }
    arena_release(mark);
    buffer_free(&slots);
}

static void on_proxy(void *owner, short events)
{
    struct run *run = owner;
    struct egress_event event;
    (void)events;
    if (egress_receive(run->proxy.fd, &event) < 0) {
        drop_proxy(run);
        return;
    }
    note_slot(&event);
    if (event.open)
        return;
    struct arena_mark mark = arena_mark();
    const char *destination = arena_format("%s:%u", event.host, event.port);
    if (event.refusal[0])
        tally_count(&run->refused_hosts, destination, 0);
    if (run->connection_records <
        FREE_RECORDS + (clock_monotonic_ms() - run->started_ms) * RECORDS_PER_SECOND / 1000) {
        run->connection_records++;
        record_connections(run, &event, 1);
    } else {
        merge_connection(run, destination, &event);
    }
    arena_release(mark);
}

static int start_proxy(struct run *run)
{
    const struct egress_plan *plan = &run->plan->egress;
    const struct host *host = run->plan->request.host;
    AUTO_CLOSE int outer =
        plan->from_host ? -1 : namespace_open(run->sandbox->state.init.pid, NS_NETWORK);
    if ((!plan->from_host && outer < 0) || process_ended(run->sandbox->init, 0))
        return fail("the engine's network is gone");
    int channel = egress_start(&(struct egress_setup){
        .settings = &run->policy->network,
        .id = run->plan->request.id,
        .sealed_network = run->sandbox->ready[READY_NETWORK],
        .outer_network = outer,
        .resolv_conf = plan->resolv_conf ? host->read(plan->resolv_conf) : NULL,
        .hosts = plan->hosts ? host->read(plan->hosts) : NULL,
    });
    if (channel >= 0)
        run_watch(run, &run->proxy, channel, on_proxy);
    return channel < 0 ? -1 : 0;
}

int network_start(struct run *run)
{
    if (!run_is_main(run) || run->plan->pod_network)
        run->network_base = unrouted(run);
    if (!run_is_main(run))
        return 0;
    /* Counters give no event, so a rule that kills has to look. */
    run_watch(run, &run->network_clock, -1, on_clock);
    EACH(rule, run->policy->rules)
        if (rule->network && rule->action >= RULE_REFUSE && !run->plan->caller.pod_holder)
            run->network_clock.due_ms = clock_monotonic_ms() + RULE_POLL_MS;
    return run->plan->egress.wanted ? start_proxy(run) : 0;
}

void network_finish(struct run *run)
{
    if (run->proxy.fd >= 0)
        shutdown(run->proxy.fd, SHUT_WR);
    for (int left = PROXY_FAREWELL_EVENTS;
         left && run->proxy.fd >= 0 && fd_wait(run->proxy.fd, PROXY_FAREWELL_MS); left--)
        on_proxy(run, POLLIN);
    drop_proxy(run);
}

void network_flush(struct run *run)
{
    EACH_TALLY(entry, &run->connections) {
        if (entry->news)
            record_connections(run, entry->detail, entry->news);
        entry->news = 0;
    }
    if (run->plan->caller.pod_holder)
        return; /* the attempts that it would see are its Pod's other containers' */
    count_attempts(run);
    /* The counters are the whole sandbox's, so only its main supervisor logs them. */
    if (!run_is_main(run) || run->network_attempts <= run->network_logged)
        return;
    struct audit_record record;
    journal_begin(run, &record, "denied");
    json_put_bool(&record.json, "network", true);
    json_put_number(&record.json, "count", run->network_attempts - run->network_logged);
    run->network_logged = run->network_attempts;
    journal_commit(run, &record);
}
