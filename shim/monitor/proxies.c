#include "monitor/proxies.h"

#include <stdio.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"

enum {
    FAREWELL_MS = 10000,
    FAREWELL_EVENTS = 10000,
    /* So many connections get a record each. Past that they are merged by destination. */
    FREE_RECORDS = 2000,
    RECORDS_PER_SECOND = 5,
    MAX_DISTINCT_CONNECTIONS = 64,
};

static struct proxy {
    struct run *run;
    bool inbound;
    struct watch channel;
    struct buffer slots; /* the last event of each */
    struct tally merged;
    uint64_t records;
} proxies[2];
static size_t proxy_count;

static void record_connections(const struct proxy *proxy, const struct egress_event *event,
                               uint64_t count)
{
    struct audit_record record;
    journal_begin(proxy->run, &record, proxy->inbound ? EVENT_INBOUND : EVENT_EGRESS);
    json_put_text(&record.json, "host", proxy->inbound ? NULL : event->host);
    json_put_number(&record.json, "port", event->port);
    json_put_text(&record.json, "address", event->address[0] ? event->address : NULL);
    json_put_bool(&record.json, "allowed", !event->refusal[0]);
    json_put_text(&record.json, "refusal", event->refusal[0] ? event->refusal : NULL);
    if (event->unlisted && !proxy->inbound)
        json_put_bool(&record.json, "unlisted", true);
    if (event->open) {
        json_put_bool(&record.json, "unfinished", true);
    } else {
        json_put_number(&record.json, "sent", event->sent);
        json_put_number(&record.json, "received", event->received);
    }
    json_put_number(&record.json, "count", count);
    journal_commit(proxy->run, &record);
}

static void merge_connection(struct proxy *proxy, const char *destination,
                             const struct egress_event *event)
{
    const char *client = proxy->inbound ? event->address : "";
    struct tally_entry *entry =
        tally_count(&proxy->merged, arena_format("%s %s %s", client, destination, event->refusal),
                    sizeof *event);
    struct egress_event *sum = entry->detail;
    if (entry->news == 1)
        *sum = entry->name ? *event : (struct egress_event){.host = "(others)"};
    if (entry->news > 1 || !entry->name) {
        sum->sent += event->sent;
        sum->received += event->received;
    }
    journal_soon(proxy->run);
}

static void note_slot(struct buffer *slots, const struct egress_event *event)
{
    while (slots->size < event->slot * sizeof *event)
        buffer_add(slots, &(struct egress_event){0}, sizeof *event);
    if (event->slot)
        ((struct egress_event *)slots->data)[event->slot - 1] = *event;
}

/* A dead proxy means no network. What it left open is logged, with no counts of bytes. */
static void drop_proxy(struct proxy *proxy)
{
    close_fd(&proxy->channel.fd);
    struct arena_mark mark = arena_mark();
    for (size_t i = 0; i < proxy->slots.size / sizeof(struct egress_event); i++) {
        struct egress_event *event = (struct egress_event *)proxy->slots.data + i;
        if (!event->open)
            continue;
        if (!event->address[0])
            snprintf(event->refusal, sizeof event->refusal, "the proxy ended first");
        record_connections(proxy, event, 1);
    }
    arena_release(mark);
    buffer_free(&proxy->slots);
}

static void log_connection(struct proxy *proxy, const struct egress_event *event)
{
    struct run *run = proxy->run;
    struct arena_mark mark = arena_mark();
    const char *destination = arena_format("%s:%u", event->host, event->port);
    if (event->refusal[0] && !proxy->inbound)
        tally_count(&run->network.refused_hosts, destination, 0);
    if (proxy->records <
        FREE_RECORDS + (clock_monotonic_ms() - run->started_ms) * RECORDS_PER_SECOND / 1000) {
        proxy->records++;
        record_connections(proxy, event, 1);
    } else {
        merge_connection(proxy, destination, event);
    }
    arena_release(mark);
}

static void on_report(void *owner, short events)
{
    struct proxy *proxy = owner;
    struct egress_event event;
    (void)events;
    int result = egress_receive(proxy->channel.fd, &event);
    if (result < 0) {
        drop_proxy(proxy);
        return;
    }
    if (proxy->inbound)
        run_note_use(proxy->run);
    if (result == 0)
        return;
    note_slot(&proxy->slots, &event);
    if (!event.open)
        log_connection(proxy, &event);
}

const struct watch *proxies_start(struct run *run, const struct egress_setup *setup)
{
    bool inbound = setup->role == ROLE_INBOUND;
    struct proxy *proxy = &proxies[proxy_count];
    int channel = egress_start(setup);
    if (channel < 0)
        return NULL;
    proxy_count++;
    *proxy = (struct proxy){run, inbound, .merged.capacity = MAX_DISTINCT_CONNECTIONS};
    run_watch(run, &proxy->channel, channel, on_report);
    proxy->channel.owner = proxy;
    return &proxy->channel;
}

void proxies_set_cpus(uint64_t millicpus)
{
    /* One that has left hundreds of messages unread is ended, or it would keep the old limit. */
    for (struct proxy *proxy = proxies; proxy < proxies + proxy_count; proxy++)
        if (proxy->channel.fd >= 0 && egress_set_cpus(proxy->channel.fd, millicpus) < 0)
            drop_proxy(proxy);
}

void proxies_flush(void)
{
    for (struct proxy *proxy = proxies; proxy < proxies + proxy_count; proxy++) {
        EACH_TALLY(entry, &proxy->merged) {
            if (entry->news)
                record_connections(proxy, entry->detail, entry->news);
            entry->news = 0;
        }
    }
}

void proxies_finish(void)
{
    for (struct proxy *proxy = proxies; proxy < proxies + proxy_count; proxy++) {
        const int *channel = &proxy->channel.fd;
        if (*channel >= 0)
            shutdown(*channel, SHUT_WR);
        for (int left = FAREWELL_EVENTS; left && *channel >= 0 && fd_wait(*channel, FAREWELL_MS);
             left--)
            on_report(proxy, POLLIN);
        drop_proxy(proxy);
    }
}
