/* The network of a run: attempts that found no route, and starting and ending the proxies. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "lib/kernel/namespaces.h"
#include "monitor/ports.h"

enum {
    RULE_POLL_MS = 50
};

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
    run->network.attempts = total > run->network.base ? total - run->network.base : 0;
    if (run->network.attempts)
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
        run->network.clock.due_ms = clock_monotonic_ms() + RULE_POLL_MS;
}

/* Sets *out to -1 if it is the host's, which a caller can also name by a path. */
static int open_engine_network(const struct run *run, int *out)
{
    struct stat own, engines;
    if (run->plan->egress.from_host)
        return 0;
    AUTO_CLOSE int host = namespace_open(0, NS_NETWORK);
    AUTO_CLOSE int network = namespace_open(run->sandbox->state.init.pid, NS_NETWORK);
    if (host < 0 || network < 0 || fstat(host, &own) < 0 || fstat(network, &engines) < 0 ||
        process_ended(run->sandbox->init, 0))
        return fail("the engine's network is gone");
    if (own.st_ino != engines.st_ino)
        *out = take_fd(&network);
    return 0;
}

static int start_egress(struct run *run, struct egress_setup setup)
{
    const struct egress_plan *plan = &run->plan->egress;
    const struct host *host = run->plan->request.host;
    setup.role = ROLE_EGRESS;
    setup.resolv_conf = host->read("/etc/resolv.conf");
    setup.hosts = host->read("/etc/hosts");
    if (setup.outer_network < 0)
        return proxies_start(run, &setup) ? 0 : -1;

    struct egress_setup on_host = setup;
    on_host.role = ROLE_RESOLVER;
    on_host.outer_network = on_host.cpu_counter = -1;
    AUTO_CLOSE int resolver = egress_start(&on_host);
    setup.resolver = resolver;
    setup.resolv_conf = plan->resolv_conf ? host->read(plan->resolv_conf) : NULL;
    setup.hosts = plan->hosts ? host->read(plan->hosts) : NULL;
    return resolver >= 0 && proxies_start(run, &setup) ? 0 : -1;
}

static int start_proxies(struct run *run)
{
    const struct egress_plan *plan = &run->plan->egress;
    bool inbound = inbound_is_wanted(&run->plan->inbound);
    if (!inbound && !plan->wanted)
        return 0;
    AUTO_CLOSE int outer = -1;
    if (open_engine_network(run, &outer) < 0)
        return -1;
    inbound &= outer >= 0; /* no workload takes the host's ports */
    AUTO_CLOSE int cpu_counter = cgroup_cpu_open(&run->cgroups);
    if (cpu_counter < 0 && cgroup_exists(&run->cgroups))
        return fail_errno("open the sandbox's CPU counter for its proxy");
    struct egress_setup setup = {
        .role = ROLE_INBOUND,
        .settings = &run->policy->network,
        .id = run->plan->request.id,
        .sealed_network = run->sandbox->ready[READY_NETWORK],
        .outer_network = outer,
        .resolver = -1,
        .cpu_counter = cpu_counter,
        .millicpus = run->sandbox->limits[LIMIT_CPUS],
        .proxy_count = inbound + plan->wanted,
    };
    if (inbound && ports_start(run, &setup) < 0)
        return -1;
    return plan->wanted ? start_egress(run, setup) : 0;
}

int network_start(struct run *run)
{
    if (!run_is_main(run) || run->plan->pod_network)
        run->network.base = unrouted(run);
    if (!run_is_main(run))
        return 0;
    /* Counters give no event, so a rule that kills has to look. */
    run_watch(run, &run->network.clock, -1, on_clock);
    EACH(rule, run->policy->rules)
        if (rule->network && rule->action >= RULE_REFUSE && !run->plan->caller.pod_holder)
            run->network.clock.due_ms = clock_monotonic_ms() + RULE_POLL_MS;
    return ports_report_dead(run) < 0 ? -1 : start_proxies(run);
}

void network_finish(struct run *run)
{
    if (run_is_main(run))
        proxies_finish();
}

void network_flush(struct run *run)
{
    if (run_is_main(run))
        proxies_flush();
    if (run->plan->caller.pod_holder)
        return; /* the attempts that it would see are its Pod's other containers' */
    count_attempts(run);
    /* The counters are the whole sandbox's, so only its main monitor logs them. */
    if (!run_is_main(run) || run->network.attempts <= run->network.logged)
        return;
    struct audit_record record;
    journal_begin(run, &record, EVENT_DENIED);
    json_put_bool(&record.json, "network", true);
    json_put_number(&record.json, "count", run->network.attempts - run->network.logged);
    run->network.logged = run->network.attempts;
    journal_commit(run, &record);
}
