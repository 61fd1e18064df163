#include "workers/proxy/meter.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/units.h"

enum {
    TRAFFIC_NEWS_MS = 200
};

struct cap {
    const char *key;
    uint64_t left;
    bool reached;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, entry) entries = TAILQ_HEAD_INITIALIZER(entries);
static struct cap caps[2];
static bool slot_taken[EGRESS_SLOTS + 1];
static int monitor;
static bool inbound;
static uint64_t traffic_news_due_ms;

void meter_begin(int channel, const struct egress_setup *setup)
{
    const struct egress_settings *settings = setup->settings;
    monitor = channel;
    inbound = setup->role == ROLE_INBOUND;
    caps[SENT] = (struct cap){"max_sent", inbound ? UNLIMITED : settings->max_sent, false};
    caps[RECEIVED] =
        (struct cap){"max_received", inbound ? UNLIMITED : settings->max_received, false};
}

/* Traffic that cannot be logged must not flow. */
static void report(struct entry *entry, bool open)
{
    entry->event.open = open;
    if (channel_send(monitor, PROXY_EVENT, &entry->event, sizeof entry->event, NULL, 0) < 0)
        _exit(1);
}

void meter_end(void)
{
    pthread_mutex_lock(&lock);
    for (struct entry *entry = TAILQ_FIRST(&entries); entry; entry = TAILQ_NEXT(entry, link)) {
        struct egress_event *event = &entry->event;
        if (!inbound && !event->address[0]) /* it has not passed the checks */
            snprintf(event->refusal, sizeof event->refusal, "the sandbox ended first");
        report(entry, false);
    }
    _exit(0);
}

void meter_open(struct entry *entry, const struct destination *destination)
{
    memset(entry, 0, sizeof *entry);
    entry->open = true;
    if (destination) {
        snprintf(entry->event.host, sizeof entry->event.host, "%s", destination->host);
        entry->event.port = destination->port;
    }
    pthread_mutex_lock(&lock);
    TAILQ_INSERT_TAIL(&entries, entry, link);
    pthread_mutex_unlock(&lock);
}

static uint16_t take_slot(void)
{
    for (int slot = 1; slot <= EGRESS_SLOTS; slot++)
        if (!slot_taken[slot]) {
            slot_taken[slot] = true;
            return (uint16_t)slot;
        }
    _exit(1); /* there are as many slots as clients */
}

void meter_announce(struct entry *entry, const struct in6_addr *address)
{
    pthread_mutex_lock(&lock);
    if (!entry->event.slot)
        entry->event.slot = take_slot();
    if (address)
        snprintf(entry->event.address, sizeof entry->event.address, "%s",
                 address_format(address).text);
    report(entry, true);
    pthread_mutex_unlock(&lock);
}

static int check(const struct cap *cap)
{
    return cap->reached ? fail("this sandbox has used up the policy's network.%s", cap->key) : 0;
}

int meter_check_caps(void)
{
    pthread_mutex_lock(&lock);
    int result = check(&caps[SENT]) < 0 ? -1 : check(&caps[RECEIVED]);
    pthread_mutex_unlock(&lock);
    return result;
}

static void tell_of_traffic(void)
{
    uint64_t now = clock_monotonic_ms();
    if (now >= traffic_news_due_ms && channel_say(monitor, PROXY_TRAFFIC) == 0)
        traffic_news_due_ms = now + TRAFFIC_NEWS_MS;
}

int meter_charge(struct entry *entry, enum direction direction, size_t size)
{
    struct cap *cap = &caps[direction];
    bool by_workload = (direction == SENT) != inbound;
    if (!size)
        return 0;
    pthread_mutex_lock(&lock);
    cap->reached |= size > cap->left;
    int result = check(cap);
    if (result == 0)
        cap->left -= size;
    if (result == 0 && entry)
        *(by_workload ? &entry->event.sent : &entry->event.received) += size;
    if (inbound)
        tell_of_traffic();
    pthread_mutex_unlock(&lock);
    return result;
}

void meter_close(struct entry *entry, const char *refusal, bool unlisted)
{
    if (!entry->open)
        return;
    pthread_mutex_lock(&lock);
    snprintf(entry->event.refusal, sizeof entry->event.refusal, "%s", refusal ? refusal : "");
    entry->event.unlisted = unlisted;
    report(entry, false);
    slot_taken[entry->event.slot] = false;
    TAILQ_REMOVE(&entries, entry, link);
    entry->open = false;
    pthread_mutex_unlock(&lock);
}
