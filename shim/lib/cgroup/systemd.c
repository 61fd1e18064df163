#include "lib/cgroup/systemd.h"

#include <stdlib.h>
#include <string.h>
#include <systemd/sd-bus.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/library.h"
#include "base/path.h"
#include "base/units.h"
#include "lib/cgroup/folders.h"

#define SERVICE "org.freedesktop.systemd1"
#define OBJECT "/org/freedesktop/systemd1"
#define MANAGER SERVICE ".Manager"
#define PRIVATE_SOCKET "/run/systemd/private"

enum {
    PATIENCE_MS = 30000,
    US_PER_MS = 1000,
    US_PER_SECOND = 1000000,
};

#define FUNCTIONS(X)                  \
    X(sd_bus_new)                     \
    X(sd_bus_set_address)             \
    X(sd_bus_start)                   \
    X(sd_bus_open_system)             \
    X(sd_bus_close_unref)             \
    X(sd_bus_match_signal)            \
    X(sd_bus_call)                    \
    X(sd_bus_process)                 \
    X(sd_bus_wait)                    \
    X(sd_bus_error_free)              \
    X(sd_bus_message_new_method_call) \
    X(sd_bus_message_append)          \
    X(sd_bus_message_open_container)  \
    X(sd_bus_message_close_container) \
    X(sd_bus_message_read)            \
    X(sd_bus_message_unref)
#define DECLARE(function) LIBRARY_FUNCTION(function);
#define LOOK_UP(function) LIBRARY_SYMBOL(lib, function),

static struct {
    FUNCTIONS(DECLARE)
} lib;

static bool read_amount(const char *text, uint64_t *out)
{
    *out = UNLIMITED;
    return TEXT_IS_ONE_OF(text, "max", "-1") || parse_size(text, out) == 0;
}

static void add_bandwidth(unit_properties *list, const char *quota_text, const char *period_text)
{
    enum {
        ONE_PERCENT = US_PER_SECOND / 100
    };
    uint64_t quota;
    uint64_t period = DEFAULT_CPU_PERIOD_US;
    if (!read_amount(quota_text, &quota) ||
        (period_text && !text_to_number(period_text, &period)) || !period)
        return;
    /* systemd stores whole percents. Rounding up leaves the exact limit to the group below. */
    uint64_t per_second = UNLIMITED;
    if (quota < UNLIMITED / US_PER_SECOND && period <= US_PER_SECOND)
        per_second = (quota * 100 + period - 1) / period * ONE_PERCENT;
    *LIST_ADD(list) = (struct unit_property){"CPUQuotaPerSecUSec", per_second};
    *LIST_ADD(list) = (struct unit_property){"CPUQuotaPeriodUSec", period};
}

unit_properties systemd_properties(settings list)
{
    static const struct pair names[] = {
        {"memory.max", "MemoryMax"},       {"memory.limit_in_bytes", "MemoryMax"},
        {"memory.low", "MemoryLow"},       {"memory.swap.max", "MemorySwapMax"},
        {"memory.min", "MemoryMin"},       {"memory.high", "MemoryHigh"},
        {"cpu.weight", "CPUWeight"},       {"cpu.shares", "CPUShares"},
        {"pids.max", "TasksMax"},          {"io.weight", "IOWeight"},
        {"blkio.weight", "BlockIOWeight"},
    };
    unit_properties properties = {0};
    const char *v1_period = NULL;
    EACH(setting, list) {
        uint64_t amount;
        strings words = strings_split(setting->value, " ");
        if (text_equal(setting->file, "cpu.max") && words.count)
            add_bandwidth(&properties, words.items[0], words.items[1]);
        else if (text_equal(setting->file, "cpu.cfs_period_us"))
            v1_period = setting->value;
        else if (text_equal(setting->file, "cpu.cfs_quota_us"))
            add_bandwidth(&properties, setting->value, v1_period);
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            bool is_other = text_equal(setting->other_file, names[i].key);
            if ((is_other || text_equal(setting->file, names[i].key)) &&
                read_amount(is_other ? setting->other_value : setting->value, &amount))
                *LIST_ADD(&properties) = (struct unit_property){names[i].value, amount};
        }
    }
    return properties;
}

/* A connection, and one call at a time. After a step fails, those that follow do nothing. */
struct session {
    const char *socket; /* a user's systemd's, or NULL for the system's */
    sd_bus *bus;
    sd_bus_message *request, *reply;
    sd_bus_error error;
    int status; /* a negative errno after a failure */
    const char *job, *job_result;
};

#define STEP(session, call) ((session)->status = (session)->status < 0 ? (session)->status : (call))
#define APPEND(session, ...) \
    STEP(session, lib.sd_bus_message_append((session)->request, __VA_ARGS__))

static void forget_call(struct session *session)
{
    session->request = lib.sd_bus_message_unref(session->request);
    session->reply = lib.sd_bus_message_unref(session->reply);
    lib.sd_bus_error_free(&session->error);
    session->status = 0;
}

static void session_close(struct session *session)
{
    if (!session->bus)
        return;
    forget_call(session);
    lib.sd_bus_close_unref(session->bus);
}
#define AUTO_SESSION __attribute__((cleanup(session_close)))

static int session_check(const struct session *session, const char *action, const char *object)
{
    if (session->status >= 0)
        return 0;
    if (session->error.message)
        return fail("systemd could not %s %s: %s", action, object, session->error.message);
    errno = -session->status;
    return fail_errno("ask systemd to %s %s", action, object);
}

static int job_removed(sd_bus_message *signal, void *owner, sd_bus_error *unused)
{
    (void)unused;
    struct session *session = owner;
    uint32_t number;
    const char *job;
    const char *unit;
    const char *result;
    if (lib.sd_bus_message_read(signal, "uoss", &number, &job, &unit, &result) > 0 &&
        text_equal(job, session->job))
        session->job_result = arena_text(result);
    return 0;
}

static int session_open(struct session *session)
{
    static const struct library_symbol symbols[] = {FUNCTIONS(LOOK_UP)};
    if (library_load("libsystemd.so.0", symbols, COUNT_OF(symbols)) < 0)
        return -1;
    /* The private socket skips the bus daemon, and works where there is none. */
    const char *socket = session->socket ? session->socket : PRIVATE_SOCKET;
    bool direct = session->socket || access(socket, W_OK) == 0;
    if (direct) {
        STEP(session, lib.sd_bus_new(&session->bus));
        STEP(session, lib.sd_bus_set_address(session->bus, arena_format("unix:path=%s", socket)));
        STEP(session, lib.sd_bus_start(session->bus));
    } else {
        STEP(session, lib.sd_bus_open_system(&session->bus));
    }
    STEP(session, lib.sd_bus_match_signal(session->bus, NULL, direct ? NULL : SERVICE, OBJECT,
                                          MANAGER, "JobRemoved", job_removed, session));
    return session_check(session, "accept", "a connection");
}

static void begin_call(struct session *session, const char *method, const char *unit)
{
    forget_call(session);
    STEP(session, lib.sd_bus_message_new_method_call(session->bus, &session->request, SERVICE,
                                                     OBJECT, MANAGER, method));
    APPEND(session, "s", unit);
}

static void send_call(struct session *session)
{
    STEP(session, lib.sd_bus_call(session->bus, session->request, (uint64_t)PATIENCE_MS * US_PER_MS,
                                  &session->error, &session->reply));
}

static void await_job(struct session *session)
{
    uint64_t deadline = clock_monotonic_ms() + PATIENCE_MS;
    session->job_result = NULL;
    STEP(session, lib.sd_bus_message_read(session->reply, "o", &session->job));
    while (session->status >= 0 && !session->job_result) {
        uint64_t now = clock_monotonic_ms();
        if (now >= deadline)
            session->status = -ETIMEDOUT;
        else if (STEP(session, lib.sd_bus_process(session->bus, NULL)) == 0)
            session->status = lib.sd_bus_wait(session->bus, (deadline - now) * US_PER_MS);
        if (session->status == -EINTR)
            session->status = 0;
    }
    session->job = NULL;
}

static void begin_properties(struct session *session)
{
    STEP(session, lib.sd_bus_message_open_container(session->request, 'a', "(sv)"));
}

static void end_properties(struct session *session, unit_properties limits)
{
    EACH(property, limits)
        APPEND(session, "(sv)", property->name, "t", property->value);
    STEP(session, lib.sd_bus_message_close_container(session->request));
}

static void request_scope(struct session *session, const struct cgroups *cgroups, settings list,
                          pid_t first)
{
    begin_call(session, "StartTransientUnit", cgroups->unit);
    APPEND(session, "s", "fail");
    begin_properties(session);
    APPEND(session, "(sv)", "Description", "s", "agentsbx sandbox");
    if (cgroups->slice)
        APPEND(session, "(sv)", "Slice", "s", cgroups->slice);
    APPEND(session, "(sv)", "PIDs", "au", 1, (uint32_t)first);
    /* This also makes OOMPolicy "continue", a property that older versions refuse on a scope. */
    APPEND(session, "(sv)", "Delegate", "b", 1);
    APPEND(session, "(sv)", "DefaultDependencies", "b", 0);
    APPEND(session, "(sv)", "CollectMode", "s", "inactive-or-failed");
    /* In place of systemd's default; a limit follows if there is one. */
    APPEND(session, "(sv)", "TasksMax", "t", UNLIMITED);
    end_properties(session, systemd_properties(list));
    APPEND(session, "a(sa(sv))", 0);
    send_call(session);
}

/* The scope's folder in the hierarchy where systemd tracks processes. */
static const char *scope_folder(const struct cgroups *cgroups)
{
    const char *inner = cgroups->unified ? cgroups->unified : folder_v1(cgroups, "name=systemd");
    return inner ? path_parent(inner) : NULL;
}

int systemd_start_scope(const struct cgroups *cgroups, settings list, pid_t first)
{
    AUTO_SESSION struct session session = {0};
    if (session_open(&session) < 0)
        return -1;
    request_scope(&session, cgroups, list, first);
    /* A scope that failed under another runtime keeps its name until it is reset. */
    if (text_equal(session.error.name, SERVICE ".UnitExists")) {
        begin_call(&session, "ResetFailedUnit", cgroups->unit);
        send_call(&session);
        request_scope(&session, cgroups, list, first);
    }
    await_job(&session);
    if (session_check(&session, "start", cgroups->unit) < 0)
        return -1;
    if (!text_equal(session.job_result, "done"))
        return fail("systemd could not start %s: its job ended as \"%s\"", cgroups->unit,
                    session.job_result);
    if (!folder_has(scope_folder(cgroups), "cgroup.procs"))
        return fail("systemd did not put %s where its slice should be", cgroups->unit);
    return 0;
}

int systemd_enter_user_scope(const char *unit)
{
    /* A comma, semicolon or percent sign would mean something in a bus address. */
    const char *folder = getenv("XDG_RUNTIME_DIR");
    if (!folder || folder[0] != '/' || strpbrk(folder, ",;%"))
        return fail("XDG_RUNTIME_DIR names no folder");
    AUTO_SESSION struct session session = {.socket = path_from(folder, "systemd/private")};
    if (access(session.socket, W_OK) < 0)
        return fail_errno("reach the user's systemd");
    if (session_open(&session) < 0)
        return -1;
    request_scope(&session, &(struct cgroups){.unit = unit}, (settings){0}, getpid());
    await_job(&session);
    return session_check(&session, "start", unit);
}

int systemd_update_scope(const struct cgroups *cgroups, settings list)
{
    AUTO_SESSION struct session session = {0};
    unit_properties limits = systemd_properties(list);
    if (!limits.count)
        return 0;
    if (session_open(&session) < 0)
        return -1;
    begin_call(&session, "SetUnitProperties", cgroups->unit);
    APPEND(&session, "b", 1); /* until the next boot */
    begin_properties(&session);
    end_properties(&session, limits);
    send_call(&session);
    return session_check(&session, "update", cgroups->unit);
}

int systemd_stop_scope(const struct cgroups *cgroups)
{
    AUTO_SESSION struct session session = {0};
    /* systemd drops a scope by itself soon after it empties. */
    if (!folder_has(scope_folder(cgroups), "cgroup.procs"))
        return 0;
    if (session_open(&session) < 0)
        return -1;
    begin_call(&session, "StopUnit", cgroups->unit);
    APPEND(&session, "s", "replace");
    send_call(&session);
    if (text_equal(session.error.name, SERVICE ".NoSuchUnit"))
        return 0;
    await_job(&session);
    return session_check(&session, "stop", cgroups->unit);
}
