#include "egress_support.h"

#include "workers/proxy/allowlist.h"

static allowlist rules_of(strings texts)
{
    allowlist rules = {0};
    assert_int_equal(allowlist_parse(texts, &rules), 0);
    return rules;
}
#define RULES(...) rules_of(STRINGS(__VA_ARGS__))

static struct destination parsed(const char *text)
{
    struct destination destination = {0};
    assert_int_equal(destination_parse(text, &destination), 0);
    return destination;
}

static bool covers(allowlist rules, const char *text)
{
    struct destination destination = parsed(text);
    return allowlist_covers(rules, &destination);
}

static bool may_dial(allowlist rules, const char *text)
{
    struct destination destination = parsed(text);
    return allowlist_may_dial(rules, &destination.address, destination.port);
}

static void hosts_have_one_form(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"Index.EXAMPLE.:1", "index.example"},   {"my_service:1", "my_service"},
        {"1a.example:1", "1a.example"},          {"10.0.0.1.:1", "10.0.0.1"},
        {"[::FFFF:10.0.0.1]:1", "10.0.0.1"},     {"[::ffff:a00:1]:1", "10.0.0.1"},
        {"[FD00:0:0:0:0:0:0:1]:1", "[fd00::1]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(parsed(cases[i][0]).host, cases[i][1]);
}

static void ambiguous_hosts_are_refused(void **state)
{
    (void)state;
    strings hosts = STRINGS(
        "", ".", "a..example", "a.example..", ".example", "[a.example]", "a b", "a%2eexample",
        "a@b", "a/b", "a\\b", "*.example", "b\xc3\xbc.example", "127.1", "2130706433", "0x7f000001",
        "0x7f.0.0.0x1", "010.0.0.1", "1.2.3.4.5", "::1", "[fe80::1%eth0]", "[10.0.0.1]", "[]", "[",
        arena_format("%064d.example", 0), arena_format("%063d.%063d.%063d.%061dx", 0, 0, 0, 0));
    struct destination destination = {0};
    EACH(host, hosts)
        assert_int_equal(destination_set_host(&destination, *host, strlen(*host)), -1);
    assert_failure(destination_set_host(&destination, "a.example\0.b", 12), "NUL");
    assert_int_equal(strlen(parsed(arena_format("%063d.%063d.%063d.%060dx.:1", 0, 0, 0, 0)).host),
                     HOST_MAX);
}

static void names_match_by_whole_labels_and_port(void **state)
{
    (void)state;
    allowlist rules = RULES("Index.example.:443", "*.files.example:80");
    assert_true(covers(rules, "INDEX.example:443"));
    assert_true(covers(rules, "a.files.example:80"));
    assert_true(covers(rules, "a.b.files.example.:80"));
    strings others = STRINGS("index.example:80", "a.index.example:443", "aindex.example:443",
                             "index.example.other:443", "example:443", "files.example:80",
                             "afiles.example:80", "a.files.example:443", "a.files.example.b:80");
    EACH(other, others)
        assert_false(covers(rules, *other));
    assert_false(covers((allowlist){0}, "index.example:443"));
}

static void special_ranges_end_where_they_should(void **state)
{
    (void)state;
    const struct {
        const char *kind;
        strings hosts;
    } cases[] = {
        {"private", STRINGS("10.0.0.0", "10.255.255.255", "172.16.0.0", "172.31.255.255",
                            "192.168.0.1", "100.64.0.0", "100.127.255.255", "[fc00::]", "[fdff::1]",
                            "[::ffff:10.0.0.1]", "[64:ff9b::10.0.0.1]")},
        {"loopback", STRINGS("127.0.0.1", "127.255.255.255", "[::1]", "[::ffff:127.0.0.1]")},
        {"link-local", STRINGS("169.254.0.0", "169.254.170.2", "[fe80::1]", "[febf::1]")},
        {"metadata", STRINGS("169.254.169.254", "100.100.100.200", "168.63.129.16",
                             "[fd00:ec2::254]", "[fd20:ce::254]", "[64:ff9b::169.254.169.254]")},
        {"reserved", STRINGS("0.0.0.0", "0.1.2.3", "192.0.0.192", "198.19.0.1", "224.0.0.1",
                             "255.255.255.255", "[::]", "[::127.0.0.1]", "[ff02::1]", "[fec0::1]",
                             "[2002:7f00:1::]", "[2001::1]", "[64:ff9b:1::1]")},
        {"public", STRINGS("9.255.255.255", "11.0.0.0", "172.15.255.255", "172.32.0.0",
                           "100.63.255.255", "100.128.0.0", "128.0.0.0", "223.255.255.255",
                           "[2600::1]", "[2001:200::]", "[64:ff9b::11.0.0.1]")},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        EACH(host, cases[i].hosts) {
            const char *text = arena_format("%s:80", *host);
            struct destination destination = parsed(text);
            const char *kind = address_kind(&destination.address);
            assert_string_equal(kind ? kind : "public", cases[i].kind);
            assert_int_equal(may_dial(RULES("a.example:80"), text), !kind);
        }
    }
}

static void a_rule_opens_its_own_addresses_and_port(void **state)
{
    (void)state;
    allowlist rules = RULES("10.1.0.0/17:443", "127.0.0.1:8080", "[fd12::]/64:443");
    assert_true(may_dial(rules, "10.1.127.255:443"));
    assert_true(may_dial(rules, "127.0.0.1:8080"));
    assert_true(covers(rules, "[fd12::9]:443"));
    assert_false(may_dial(rules, "10.1.128.0:443"));
    assert_false(may_dial(rules, "10.1.0.1:80"));
    assert_false(may_dial(rules, "127.0.0.2:8080"));
    assert_false(covers(rules, "[fd12:0:0:1::]:443"));
    assert_false(covers(rules, "11.0.0.1:443"));
    assert_false(covers(rules, "localhost:8080"));
}

static void a_wide_range_does_not_open_the_special_ones_in_it(void **state)
{
    (void)state;
    allowlist rules = RULES("0.0.0.0/0:80", "[::]/0:80", "169.254.0.0/16:80");
    assert_true(covers(rules, "11.0.0.1:80"));
    assert_true(covers(rules, "[2600::1]:80"));
    assert_true(covers(rules, "169.254.1.1:80"));
    strings closed = STRINGS("10.0.0.1:80", "127.0.0.1:80", "0.0.0.0:80", "169.254.169.254:80",
                             "[::1]:80", "[::]:80", "[fd00::1]:80");
    EACH(text, closed)
        assert_false(may_dial(rules, *text));
    assert_true(may_dial(RULES("169.254.169.254:80"), "169.254.169.254:80"));
    assert_false(covers(RULES("[::]/0:80"), "11.0.0.1:80"));
}

static void a_bad_rule_is_explained(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a.example", "port is missing"},         {"[fd00::1]", "port is missing"},
        {"https://a.example", "not a URL"},       {"a.example:0", "1 to 65535"},
        {"a.example:65536", "1 to 65535"},        {"a.example:*", "1 to 65535"},
        {"a.example/simple:443", "no path"},      {"*:443", "only at the start"},
        {"*a.example:443", "only at the start"},  {"*.10.0.0.1:443", "range of addresses"},
        {"fd00::1:443", "in brackets"},           {"10.0.0.0/33:443", "0 to 32 bits"},
        {"10.0.0.1/8:443", "starts at 10.0.0.0"},
    };
    struct allow_rule rule;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_failure(allow_rule_parse(cases[i][0], &rule), cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hosts_have_one_form),
        cmocka_unit_test(ambiguous_hosts_are_refused),
        cmocka_unit_test(names_match_by_whole_labels_and_port),
        cmocka_unit_test(special_ranges_end_where_they_should),
        cmocka_unit_test(a_rule_opens_its_own_addresses_and_port),
        cmocka_unit_test(a_wide_range_does_not_open_the_special_ones_in_it),
        cmocka_unit_test(a_bad_rule_is_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
