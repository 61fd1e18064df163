/*
 * What commands ask of a sandbox's monitor. It holds the hardened spec, so a sandbox keeps the
 * policy it was created with. A running monitor may be older than the command that talks to it,
 * so these numbers and layouts only ever grow.
 */
#pragma once

#include "base/channel.h"
#include "base/error.h"
#include "base/text.h"
#include "lib/audit/event.h"

#define CONTROL_SOCKET "control"

enum control_message {
    CONTROL_OK = 1, /* the answer to each request below, unless it is MESSAGE_FAILED */
    CONTROL_START,
    CONTROL_KILL,    /* struct kill_request */
    CONTROL_UPDATE,  /* fds: a file with linux.resources */
    CONTROL_POD,     /* control_pod_identity; the answer has enum pod_fd */
    CONTROL_EXEC,    /* struct exec_request; fds: enum exec_fd */
    CONTROL_SIGNAL,  /* int32_t, from a client that stays attached; no answer */
    CONTROL_OUTCOME, /* struct outcome, to such a client */
};

struct kill_request {
    int32_t signal;
    uint32_t all;
};

struct exec_request {
    uint32_t stream_count;
    uint32_t engine_terminal; /* the streams are a terminal that the client made for the engine */
    uint32_t inherit;         /* the file holds only what differs from the main process */
    uint32_t attached;        /* the client stays, and the exec ends when it goes */
};

enum exec_fd {
    EXEC_PROCESS, /* a file that holds it, as JSON */
    EXEC_PARENT,  /* a pidfd; see launch/init/entry.h */
    EXEC_PARENT_CHANNEL,
    EXEC_STREAMS, /* and on */
    MAX_OUTER_STREAMS = MESSAGE_MAX_FDS - EXEC_STREAMS,
};

enum pod_fd {
    POD_SEALED_NETWORK,
    POD_ENGINE_NETWORK,
    POD_IPC,
    POD_UTS,
    POD_FDS,
};

/* How a process ended. The names are those of the audit log. */
struct outcome {
    int32_t exit_code;
    enum exit_reason reason;
    char message[ERROR_MAX / 2]; /* the last line, or empty */
    char blocked[1024];          /* one line each: "COUNT WHAT" */
    uint64_t wall_ms, cpu_ms, memory_peak_bytes, stdout_bytes, stderr_bytes;
};

/* Fails as FAILURE_NOT_RUNNING if there is no monitor. `reply` may be NULL. */
int control_ask(int state_dir, enum control_message type, const void *body, size_t size,
                const int *fds, size_t fd_count, struct message *reply);
/* The same, and returns the connection. */
int control_open(int state_dir, enum control_message type, const void *body, size_t size,
                 const int *fds, size_t fd_count, struct message *reply);
const char *control_pod_identity(const char *pod_id, const char *policy);
