#include "egress_support.h"

#include <arpa/inet.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/fd.h"
#include "base/units.h"
#include "workers/proxy/confine.h"
#include "workers/proxy/meter.h"

static int apply(const char *text, struct egress_settings *settings)
{
    struct json *document;
    assert_int_equal(json_parse(text, strlen(text), 0, &document), 0);
    return egress_settings_read(document, settings);
}

static void settings_add_up_and_null_clears(void **state)
{
    (void)state;
    struct egress_settings settings = {.max_sent = UNLIMITED, .max_received = UNLIMITED};
    assert_int_equal(apply("{\"allow\": [\"a:1\"], \"max_sent\": \"1M\"}", &settings), 0);
    assert_int_equal(apply("{\"allow\": [\"b:2\"]}", &settings), 0);
    assert_string_equal(strings_join(settings.allow, " "), "a:1 b:2");
    assert_int_equal(settings.max_sent, 1 << 20);
    assert_true(settings.max_received == UNLIMITED);
    assert_int_equal(apply("{\"allow\": null}", &settings), 0);
    assert_int_equal(settings.allow.count, 0);
}

static void a_bad_setting_is_named(void **state)
{
    (void)state;
    struct egress_settings settings = {0};
    assert_failure(apply("{\"allow\": [\"a:1\", \"b\"]}", &settings),
                   "allow[1]: \"b\": the port is missing");
    assert_failure(apply("{\"allow\": [\"a\\u0000.b:1\"]}", &settings), "NUL");
    assert_failure(apply("{\"deny\": []}", &settings), "deny: unknown key");
}

static void inbound_ports_add_up_and_null_clears(void **state)
{
    (void)state;
    struct egress_settings settings = {0};
    const struct port_set *ports = &settings.inbound;
    assert_int_equal(apply("{\"inbound\": [80, \"8000-8002\"]}", &settings), 0);
    assert_false(ports->published);
    assert_int_equal(apply("{\"inbound\": [\"published\", \"65535\"]}", &settings), 0);
    assert_true(ports->published);
    for (unsigned port = 0; port <= UINT16_MAX; port++)
        assert_int_equal(port_set_lists(ports, (uint16_t)port),
                         port == 80 || (port >= 8000 && port <= 8002) || port == 65535);
    assert_int_equal(apply("{\"inbound\": null}", &settings), 0);
    assert_false(ports->published || port_set_lists(ports, 80));
}

static void a_bad_inbound_port_is_named(void **state)
{
    (void)state;
    strings bad = STRINGS("0", "65536", "-1", "80.5", "\"9-8\"", "\"1-\"", "\"1-2-3\"", "\"\"",
                          "\"80/tcp\"", "\"all\"", "true", "[80]");
    EACH(entry, bad)
        assert_failure(
            apply(arena_format("{\"inbound\": [1, %s]}", *entry), &(struct egress_settings){0}),
            "inbound[1]: ");
}

static void each_id_has_its_own_loopback_address(void **state)
{
    (void)state;
    struct sockaddr_in first = egress_address("first"), second = egress_address("second");
    assert_int_equal(ntohl(first.sin_addr.s_addr) >> 24, 127);
    assert_int_not_equal(first.sin_addr.s_addr, second.sin_addr.s_addr);
    assert_true(ntohs(first.sin_port) > 60999);
    assert_string_equal(
        env_get(egress_environment("first", NULL), "https_proxy"),
        arena_format("http://%s:%d", inet_ntoa(first.sin_addr), ntohs(first.sin_port)));
}

static int deliver(const struct egress_event *event, size_t size)
{
    int ends[2];
    struct egress_event arrived;
    assert_int_equal(channel_pair(ends), 0);
    assert_int_equal(channel_send(ends[1], PROXY_EVENT, event, size, NULL, 0), 0);
    int result = egress_receive(ends[0], &arrived);
    close_fd(&ends[0]);
    close_fd(&ends[1]);
    return result < 0 ? -1 : 0;
}

static void reports_are_checked_on_arrival(void **state)
{
    (void)state;
    const struct egress_event good = {.host = "a.example", .port = 1, .unlisted = true};
    assert_int_equal(deliver(&good, sizeof good), 0);
    assert_int_equal(
        deliver(&(struct egress_event){.slot = EGRESS_SLOTS, .open = true}, sizeof good), 0);
    assert_int_equal(deliver(&(struct egress_event){.slot = EGRESS_SLOTS + 1}, sizeof good), -1);
    assert_int_equal(deliver(&(struct egress_event){.open = true}, sizeof good), -1);
    assert_failure(deliver(&good, sizeof good - 1), "malformed");

    struct egress_event bad[] = {
        {.host = "*.example"}, {.host = "A"}, {.refusal = "\033[2J"},
        {.unlisted = true},    good,          good,
    };
    memset(bad[4].address, '1', sizeof bad[4].address);
    memset(&bad[5].unlisted, 2, 1);
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_failure(deliver(&bad[i], sizeof bad[i]), "malformed");
}

enum ability {
    TCP_SOCKET = 1,
    UNIX_SOCKET = 2,
    NEW_PROCESS = 4,
    SIGNAL = 8,
};

static int abilities(bool filtered)
{
    pid_t child = fork();
    if (child == 0) {
        struct filter filter;
        if (filtered &&
            (confine_compile(proxy_calls(ROLE_EGRESS), &filter) < 0 || confine_load(&filter) < 0))
            _exit(0);
        long copy = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
        /* Not _exit, which a sanitizer extends with calls of its own. */
        syscall(SYS_exit_group, (socket(AF_INET, SOCK_STREAM, 0) < 0 ? 0 : TCP_SOCKET) |
                                    (socket(AF_UNIX, SOCK_STREAM, 0) < 0 ? 0 : UNIX_SOCKET) |
                                    (copy < 0 ? 0 : NEW_PROCESS) |
                                    (kill(getpid(), 0) < 0 ? 0 : SIGNAL));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WEXITSTATUS(status);
}

static void the_filter_leaves_only_the_network(void **state)
{
    (void)state;
    assert_int_equal(abilities(false), TCP_SOCKET | UNIX_SOCKET | NEW_PROCESS | SIGNAL);
    assert_int_equal(abilities(true), TCP_SOCKET);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settings_add_up_and_null_clears),
        cmocka_unit_test(a_bad_setting_is_named),
        cmocka_unit_test(inbound_ports_add_up_and_null_clears),
        cmocka_unit_test(a_bad_inbound_port_is_named),
        cmocka_unit_test(each_id_has_its_own_loopback_address),
        cmocka_unit_test(reports_are_checked_on_arrival),
        cmocka_unit_test(the_filter_leaves_only_the_network),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
