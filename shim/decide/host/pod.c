/* Finding the namespaces that a Pod's containers share, and its kubelet. */
#include <string.h>
#include <sys/socket.h>

#include "base/channel.h"
#include "base/fd.h"
#include "decide/host/answers.h"
#include "lib/state/control.h"
#include "lib/state/state.h"

static const char *path_of(int fd)
{
    return arena_format("/proc/self/fd/%d", fd);
}

/* The annotation alone could be forged, so the config must also name that Pod's network. */
static bool ask_member(const struct host *host, const char *member, const char *identity,
                       const char *network, struct pod_namespaces *out)
{
    struct message reply;
    AUTO_CLOSE int dir = state_open_folder(host->state_root, member);
    if (dir < 0 || control_ask(dir, CONTROL_POD, identity, strlen(identity), NULL, 0, &reply) < 0)
        return false;

    struct stat asked;
    struct stat members;
    if (stat(network, &asked) < 0 || fstat(reply.fds[POD_ENGINE_NETWORK], &members) < 0 ||
        asked.st_dev != members.st_dev || asked.st_ino != members.st_ino) {
        message_close_fds(&reply);
        return false;
    }
    *out = (struct pod_namespaces){path_of(reply.fds[POD_SEALED_NETWORK]),
                                   path_of(reply.fds[POD_IPC]), path_of(reply.fds[POD_UTS])};
    return true;
}

bool pod_find(const struct host *host, const char *pod_id, const char *policy, const char *network,
              struct pod_namespaces *out)
{
    const char *identity = control_pod_identity(pod_id, policy);
    if (ask_member(host, pod_id, identity, network, out))
        return true;
    /* CRI-O runs no pause container, so any member will do. */
    strings members = state_list(host->state_root);
    EACH(member, members)
        if (ask_member(host, *member, identity, network, out))
            return true;
    return false;
}

/* Nothing is sent: the kernel tells who listens as soon as the connection is queued. */
bool pod_root_listens(const char *path)
{
    struct ucred peer;
    AUTO_CLOSE int file = open_resolved(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_SYMLINKS);
    AUTO_CLOSE int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return file >= 0 && probe >= 0 && connect_to_file(probe, file) == 0 &&
           getsockopt(probe, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == 0;
}
