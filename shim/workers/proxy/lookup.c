#include "workers/proxy/lookup.h"

#include <netdb.h>
#include <string.h>

#include "base/channel.h"
#include "base/fd.h"
#include "workers/proxy/dial.h"
#include "workers/proxy/pace.h"

static int resolver = -1;

void lookup_begin(int channel)
{
    resolver = channel;
}

static void lookup_here(const char *name, struct answer *out)
{
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM}, *found;
    *out = (struct answer){.error = getaddrinfo(name, NULL, &wanted, &found)};
    if (out->error)
        return;
    for (struct addrinfo *at = found; at && out->count < LOOKUP_MAX_ADDRESSES; at = at->ai_next)
        out->addresses[out->count++] = address_of_socket(at->ai_addr);
    freeaddrinfo(found);
}

/* Each question has a socket of its own, so that none waits for another. */
static int ask_resolver(const char *name, struct answer *out)
{
    int ends[2];
    if (channel_pair(ends) < 0)
        return -1;
    AUTO_CLOSE int mine = ends[0];
    bool asked = send(mine, name, strlen(name), MSG_NOSIGNAL) > 0 &&
                 channel_send(resolver, PROXY_CLIENT, NULL, 0, &ends[1], 1) == 0;
    close_fd(&ends[1]);
    if (!asked || recv(mine, out, sizeof *out, 0) != sizeof *out)
        return -1;
    pace_note_resolver(out->resolver_cpu_ns);
    return out->error || (out->count && out->count <= LOOKUP_MAX_ADDRESSES) ? 0 : -1;
}

void lookup_on_host(const char *name, struct answer *out)
{
    if (resolver < 0)
        lookup_here(name, out);
    /* A caller that gave the container no way out must not find that names leave the host. */
    else if (!dial_has_way_out() || ask_resolver(name, out) < 0)
        *out = (struct answer){.error = EAI_AGAIN};
}

bool lookup_in_engine(const char *name, struct answer *out)
{
    if (resolver >= 0)
        lookup_here(name, out);
    return resolver >= 0;
}

static void answer_question(int socket)
{
    char name[HOST_MAX + 1] = "";
    struct answer answer;
    if (recv(socket, name, HOST_MAX, MSG_DONTWAIT) <= 0)
        return;
    lookup_here(name, &answer);
    answer.resolver_cpu_ns = pace_own_ns();
    send(socket, &answer, sizeof answer, MSG_NOSIGNAL);
}

struct service resolver_service(void)
{
    return (struct service){.serve = answer_question};
}
