/* The events of the audit log. Writers and readers both name them here. docs/audit.md has each. */
#pragma once

#define AUDIT_EVENTS(X)             \
    X(EVENT_CREATE, "create")       \
    X(EVENT_REFUSED, "refused")     \
    X(EVENT_START, "start")         \
    X(EVENT_EXEC, "exec")           \
    X(EVENT_DENIED, "denied")       \
    X(EVENT_PROGRAMS, "programs")   \
    X(EVENT_RULE, "rule")           \
    X(EVENT_EGRESS, "egress")       \
    X(EVENT_INBOUND, "inbound")     \
    X(EVENT_DEAD_PORT, "dead_port") \
    X(EVENT_SWEPT, "swept")         \
    X(EVENT_PROTECTED, "protected") \
    X(EVENT_UPDATE, "update")       \
    X(EVENT_PAUSE, "pause")         \
    X(EVENT_RESUME, "resume")       \
    X(EVENT_KILL, "kill")           \
    X(EVENT_EXIT, "exit")           \
    X(EVENT_DELETE, "delete")       \
    X(EVENT_REPAIRED, "repaired")   \
    X(EVENT_EXPIRED, "expired")

#define EVENT_CONSTANT(constant, name) constant,
enum audit_event {
    AUDIT_EVENTS(EVENT_CONSTANT) EVENT_COUNT
};

extern const char *const audit_event_names[EVENT_COUNT];

/* Why a process ended, as its exit record says. From REASON_KILLED on, the runtime may be the
 * cause. */
enum exit_reason {
    REASON_EXITED,
    REASON_SIGNALED,
    REASON_KILLED,
    REASON_TIMEOUT,
    REASON_OOM,
    REASON_OUTPUT,
    REASON_DISK,
    REASON_POLICY,
    REASON_COUNT,
};

extern const char *const exit_reason_names[REASON_COUNT + 1]; /* ends with NULL */
