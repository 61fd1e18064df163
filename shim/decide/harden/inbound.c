#include <string.h>

#include "decide/harden/steps.h"
#include "workers/proxy/destination.h"

/*
 * Docker tells a runtime nothing of ports, but saves -p and -P beside the container's files when it
 * makes the container. The result's entries are as in "8080/tcp".
 */
static strings docker_ports(const struct plan *plan)
{
    strings ports = {0};
    const struct json *asked = docker_file(plan, "hostconfig.json");
    const struct json *all = json_get(asked, "PublishAllPorts");
    if (text_equal(json_get_text(asked, "NetworkMode"), "none"))
        return ports;
    const struct json *bound = json_get(asked, "PortBindings");
    JSON_EACH(port, bound)
        if (port->key)
            strings_add(&ports, port->key);
    if (all && text_equal(all->text, "true"))
        JSON_EACH(port,
                  json_get(json_get(docker_file(plan, "config.v2.json"), "Config"), "ExposedPorts"))
            if (port->key && !json_get(bound, port->key))
                strings_add(&ports, port->key);
    return ports;
}

/* The kubelet notes a container's `ports` in an annotation, which an engine may pass on. */
static strings declared_ports(const struct plan *plan)
{
    strings ports = {0};
    const char *declared = pairs_get(plan->spec.annotations, "io.kubernetes.container.ports");
    JSON_EACH(port, parse_or_null(declared)) {
        const char *protocol = json_get_text(port, "protocol");
        strings_add(&ports, arena_format("%llu/%s",
                                         (unsigned long long)json_get_number(port, "containerPort"),
                                         protocol ? protocol : "tcp"));
    }
    return ports;
}

static void judge_port(struct plan *plan, const char *text)
{
    static const char *const protocols[] = {"tcp", "udp", "sctp"};
    const struct port_set *allowed = &plan->request.policy->network.inbound;
    struct inbound_plan *inbound = &plan->inbound;
    const char *slash = strchr(text, '/');
    size_t kind = 0;
    while (slash && kind < COUNT_OF(protocols) && strcasecmp(slash + 1, protocols[kind]) != 0)
        kind++;
    uint16_t port;
    if (kind == COUNT_OF(protocols) || port_parse(arena_copy(text, strcspn(text, "/")), &port) < 0)
        return;

    bool is_tcp = kind == 0;
    if (!is_tcp || !(allowed->published || port_set_lists(allowed, port)))
        *LIST_ADD(&inbound->dead) = (struct dead_port){port, protocols[kind], is_tcp};
    else if (plan->caller.engine != ENGINE_DOCKER)
        return; /* a probe must fail until the server listens */
    else if (inbound->standing.count < INBOUND_MAX_PORTS)
        *LIST_ADD(&inbound->standing) = port;
    else
        *LIST_ADD(&inbound->followed.ranges) = (struct port_range){port, port};
}

void plan_inbound(struct plan *plan)
{
    const struct port_set *allowed = &plan->request.policy->network.inbound;
    const struct namespace *network = &plan->spec.namespaces[NS_NETWORK];
    bool docker = plan->caller.engine == ENGINE_DOCKER;
    /* The ports of the host's network, or of another Docker container's, are not this one's. */
    if (!network->wanted || (docker && network->path) || plan->caller.pod_holder ||
        plan->caller.engine == ENGINE_SANDBOX)
        return;

    EACH(range, allowed->ranges)
        *LIST_ADD(&plan->inbound.followed.ranges) = *range;
    plan->inbound.followed.published = allowed->published && !docker;
    strings published = docker                ? docker_ports(plan)
                        : plan->caller.pod_id ? declared_ports(plan)
                                              : (strings){0};
    EACH(port, published)
        judge_port(plan, *port);
}
